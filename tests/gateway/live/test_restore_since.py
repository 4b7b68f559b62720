"""`restore --since` beside a running gateway, which judges the result."""

import time

import pytest

from harness.chats import dm
from harness.host import WAY_IN_SECONDS
from harness.releases import V9

pytestmark = pytest.mark.parametrize("running", [V9], indirect=True)


@pytest.mark.parametrize(("command", "peer"), [("reset", 25301), ("archive", 25302)])
def test_a_session_comes_back_with_its_place_in_the_list_and_its_context(host, command, peer):
    key, tag = dm(peer), f"#t-since-{command}"
    host.chat(peer, f"{tag}-before")
    host.wait_until_idle(key)
    before = host.home.entries()[key]
    since = str(int(time.time() * 1000))
    host.worker.run(command, key)

    [change] = host.worker.json("restore", "--since", since, "--key", key, "--yes")["sessions"]
    assert (change["undoes"], change["done"], change["warning"]) == (command, True, None)
    assert host.rpc.sessions()[key]["updatedAt"] == before["updatedAt"]
    assert host.home.entries()[key]["lastInteractionAt"] == before["lastInteractionAt"]
    assert host.worker.actions(key)[-1] == "restore"
    host.chat(peer, f"{tag}-after")
    assert f"{tag}-before" in host.model.asked(f"{tag}-after")[-1].text
    host.wait_until_idle(key)


@pytest.mark.long
def test_of_three_archived_ahead_one_that_is_written_to_stays_and_the_others_come_back(host, relay):
    peers = (25303, 25304, 25305)
    first, written_to, last = keys = [dm(peer) for peer in peers]
    for peer in peers:
        host.chat(peer, f"#t-ahead-{peer}-before")
    host.wait_until_idle(*keys)
    time.sleep(WAY_IN_SECONDS)
    before, since, seen = host.home.entries(), str(int(time.time() * 1000)), {}

    def at_the_first_deletion(call):
        if call["method"] == "sessions.delete" and not seen:
            seen.update(listed=host.rpc.sessions(), entry=host.home.entries()[last])
            host.chat(peers[1], "#t-ahead-between")

    relay.on_call = at_the_first_deletion
    deleted = host.worker.json("delete", *keys, code=3)["sessions"]
    assert [session["done"] for session in deleted] == [True, False, True]
    assert not seen["listed"].keys() & keys
    assert seen["entry"]["archivedBy"] == {"type": "system", "id": "sessionwarden-delete"}
    assert "archivedBy" not in host.home.entries()[written_to]
    assert "#t-ahead-25304-before" in host.model.asked("#t-ahead-between")[-1].text

    undone = host.worker.json("restore", "--since", since, "--yes")["sessions"]
    assert [(it["key"], it["undoes"]) for it in undone] == [(first, "delete"), (last, "delete")]
    listed = host.rpc.sessions()
    assert all(listed[key]["updatedAt"] == before[key]["updatedAt"] for key in (first, last))
    assert host.worker.actions(last) == ["archive", "delete", "restore"]
    host.chat(peers[2], "#t-ahead-after")
    assert "#t-ahead-25305-before" in host.model.asked("#t-ahead-after")[-1].text
    host.wait_until_idle(written_to, last)
