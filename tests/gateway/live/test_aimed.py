"""The short version of trials.py.

This file sorts first: its sessions are due from the start, and any other test's pass would take them.
"""

import pytest

from harness.gap import Gap
from harness.releases import V8, V9
from harness.trial import ACTIONS, FAULTS, PATHS, RPC_PATHS


@pytest.mark.thorough
@pytest.mark.parametrize("running", [V9, V8], indirect=True)
def test_messages_aimed_at_a_change_are_lost_only_to_the_stock_call(host, short_trials):
    gap = Gap(host, short_trials)
    gap.play(quiet_seconds=2)

    for action in ACTIONS:
        counts, errors = gap.counts(action, stock=False), gap.errors(action, stock=False)
        print(gap.table(action, stock=False), gap.table(action, stock=True), sep="\n")
        assert counts["all"]["messages"] == 20
        assert {fault: counts["all"][fault] for fault in FAULTS} == dict.fromkeys(FAULTS, 0)
        assert counts["all"]["changed"] <= counts["all"]["recorded"]
        assert action == "archive" or counts["all"]["changed"] == counts["all"]["recorded"]
        assert counts["all"]["raced"] and counts["all"]["postponed"]
        # Only a channel message revives a session. An RPC call is refused, as at any later time.
        refusing = RPC_PATHS if action == "archive" else ()
        assert all(error.startswith(refusing) and "is archived" in error for error in errors)
        assert gap.counts(action, stock=True)["all"]["lost"]
    for path in PATHS:
        assert any(gap.counts(action, stock=False)[path]["changed"] for action in ACTIONS)
