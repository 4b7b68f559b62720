"""`restore --since` beside a running gateway, which judges the result."""

import time

import pytest

from harness.chats import dm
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
