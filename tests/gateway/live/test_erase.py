"""After `erase`, the state directory is searched byte by byte, and the gateway goes on."""

import time

import pytest
import zstandard

from harness.chats import dm
from harness.host import WAY_IN_SECONDS
from harness.releases import V8, V9

pytestmark = pytest.mark.parametrize("running", [V9, V8], indirect=True)


def holders(host, *words):
    """The files that have one of the words, with archives unpacked."""
    found = []
    for path in host.home.state.rglob("*"):
        if path.is_file():
            content = path.read_bytes()
            if path.suffix == ".zst":
                content = zstandard.ZstdDecompressor().stream_reader(content).read()
            if any(word.encode() in content for word in words):
                found.append(str(path))
    return found


def scatter(host, person, marker):
    """A deleted session, an earlier conversation and the copy that a restore makes."""
    host.chat(person, f"first {marker}")
    host.wait_until_idle(dm(person))
    host.rpc.call("sessions.delete", key=dm(person))
    host.chat(person, f"second {marker}")
    host.wait_until_idle(dm(person))
    host.worker.run("reset", dm(person))
    host.worker.run("restore", dm(person))


def erase_and_search(host, person, marker):
    others = {key: host.home.events(key) for key in host.home.entries() if key != dm(person)}
    assert any("openclaw-agent.sqlite" in path for path in holders(host, marker))
    result = host.worker.json("erase", "--person", f"telegram:{person}", "--yes")
    assert [session["key"] for session in result["sessions"]] == [dm(person)]
    named = tuple(remainder["path"] for remainder in result["remains"])
    found = holders(host, marker, str(person))
    print("left:", found)
    assert [path for path in found if not path.startswith(named)] == []
    assert not any("/agents/" in path or "/sessionwarden/" in path for path in found)
    assert {key: host.home.events(key) for key in host.home.entries()} == others


def assert_gateway_goes_on(host, person, marker):
    assert dm(person) not in host.rpc.sessions()
    assert host.rpc.call("sessions.search", query=marker, sessionKeys=[dm(person)])["results"] == []
    for chat in (481, person):
        assert f"#t-erased{chat}" in host.chat(chat, f"#t-erased{chat}").text
    assert host.home.query("PRAGMA integrity_check") == [("ok",)]


@pytest.mark.thorough
def test_a_person_is_erased_beside_the_gateway(host):
    person, marker = 7_700_114_455, "zanzibarquokka"
    host.chat(481, "a bystander")
    scatter(host, person, marker)
    time.sleep(WAY_IN_SECONDS)
    erase_and_search(host, person, marker)
    assert_gateway_goes_on(host, person, marker)


@pytest.mark.long
def test_a_person_is_erased_directly(host):
    person, marker = 7_700_225_566, "timbuktuwombat"
    scatter(host, person, marker)
    host.gateway.stop()
    try:
        erase_and_search(host, person, marker)
    finally:
        host.start()
    assert_gateway_goes_on(host, person, marker)
