"""A session that the gateway is using is no orphan, whatever our routing says. Others are moved."""

import json

import pytest

from harness.chats import dm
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


@pytest.mark.long
def test_the_orphans_go_on_under_their_new_keys(host):
    # Each has a new id, to which a link now sends the messages of the old one.
    new_ids = {185: 9185, 186: 9186}
    for chat in new_ids:
        host.chat(chat, f"the secret of {chat}")
        host.wait_until_idle(dm(chat))
    links = {str(new): [f"telegram:{old}"] for old, new in new_ids.items()}
    changed = host.home.state / "linked.json"
    changed.write_text(json.dumps(merged(host.home.config, {"session": {"identityLinks": links}})))
    host.worker.run("--run-once", "--job", "spool-ingest", code=None)
    moved = host.worker.json("move", "--orphaned", "--yes", "--config", str(changed), code=None)
    changed.unlink()

    resumed = {row["from"]: row["key"] for row in moved["sessions"] if row["resumed"]}
    for old, new in new_ids.items():
        assert resumed.get(dm(old)) == dm(new), moved
        assert dm(old) not in host.rpc.sessions()
        assert f"#t-moved{new}" in host.chat(new, f"#t-moved{new}").text
        prompt = host.model.asked(f"#t-moved{new}")[0].text
        assert [chat for chat in new_ids if f"the secret of {chat}" in prompt] == [old]
