"""The daemon beside a gateway that differs from the shared ones in release, store and limits."""

import pytest

from harness.releases import V8, V9_EARLIER
from live import daemon_story


@pytest.mark.long
@pytest.mark.parametrize("release", [V9_EARLIER, V8])
def test_the_daemon_with_two_agents_and_a_custom_store(new_host, release):
    host = new_host(release, daemon_story.CONFIG, telegram=True, plugin=True)
    store = str(host.home.path / "elsewhere/{agentId}/sessions.json")
    daemon_story.add_second_agent(host)
    host.home.configure({"session": {"store": store, "maintenance": {"pruneAfter": "10d"}}})
    host.start()

    daemon_story.check_resets(host)
    dms_that_age = list(daemon_story.DMS) if release == V8 else []
    daemon_story.check_retention(host, days=10, ages_out=dms_that_age)
