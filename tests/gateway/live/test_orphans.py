"""A session that the gateway is using is no orphan, whatever our routing says."""

import json

import pytest

from harness.home import merged
from harness.releases import V9

pytestmark = pytest.mark.parametrize("running", [V9], indirect=True)


def test_a_real_turn_outranks_the_routing_until_that_changes(host):
    def is_orphan(*flags):
        found = host.worker.json("health", *flags, code=None)["findings"]
        return any(finding["key"] == key and finding["check"] == "orphaned" for finding in found)

    # The worker has seen this routing, under which no message gets a key with an account in it.
    host.worker.run("--run-once", "--job", "spool-ingest", code=None)
    key = "agent:main:slack:default:direct:u184"
    host.rpc.turn(key, "hello")
    host.wait_until_idle(key)
    assert not is_orphan()

    changed = host.home.state / "rerouted.json"
    changed.write_text(json.dumps(merged(host.home.config, {"session": {"dmScope": "per-peer"}})))
    assert is_orphan("--config", str(changed))
    changed.unlink()
