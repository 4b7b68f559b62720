"""After `erase`, the state directory is searched byte by byte, and the gateway goes on."""

import time

import pytest
import zstandard

from harness.chats import dm
from harness.releases import V8, V9
from harness.site import WAY_IN_SECONDS

pytestmark = pytest.mark.parametrize("running", [V9, V8], indirect=True)


def holders(site, *words):
    """The files that have one of the words, with archives unpacked."""
    found = []
    for path in site.home.state.rglob("*"):
        if path.is_file():
            content = path.read_bytes()
            if path.suffix == ".zst":
                content = zstandard.ZstdDecompressor().stream_reader(content).read()
            if any(word.encode() in content for word in words):
                found.append(str(path))
    return found


def scatter(site, person, marker):
    """A deleted session, an earlier conversation and the copy that a restore makes."""
    site.chat(person, f"first {marker}")
    site.wait_until_idle(dm(person))
    site.rpc.call("sessions.delete", key=dm(person))
    site.chat(person, f"second {marker}")
    site.wait_until_idle(dm(person))
    site.worker.run("reset", dm(person))
    site.worker.run("restore", dm(person))


def erase_and_search(site, person, marker):
    others = {key: site.home.events(key) for key in site.home.entries() if key != dm(person)}
    assert any("openclaw-agent.sqlite" in path for path in holders(site, marker))
    result = site.worker.json("erase", "--person", f"telegram:{person}", "--yes")
    assert [session["key"] for session in result["sessions"]] == [dm(person)]
    named = tuple(remainder["path"] for remainder in result["remains"])
    found = holders(site, marker, str(person))
    print("left:", found)
    assert [path for path in found if not path.startswith(named)] == []
    assert not any("/agents/" in path or "/sessionwarden/" in path for path in found)
    assert {key: site.home.events(key) for key in site.home.entries()} == others


def assert_gateway_goes_on(site, person, marker):
    assert dm(person) not in site.rpc.sessions()
    assert site.rpc.call("sessions.search", query=marker, sessionKeys=[dm(person)])["results"] == []
    for chat in (481, person):
        assert f"#t-erased{chat}" in site.chat(chat, f"#t-erased{chat}").text
    assert site.home.query("PRAGMA integrity_check") == [("ok",)]


@pytest.mark.thorough
def test_a_person_is_erased_beside_the_gateway(site):
    person, marker = 7_700_114_455, "zanzibarquokka"
    site.chat(481, "a bystander")
    scatter(site, person, marker)
    time.sleep(WAY_IN_SECONDS)
    erase_and_search(site, person, marker)
    assert_gateway_goes_on(site, person, marker)


@pytest.mark.long
def test_a_person_is_erased_directly(site):
    person, marker = 7_700_225_566, "timbuktuwombat"
    scatter(site, person, marker)
    site.gateway.stop()
    try:
        erase_and_search(site, person, marker)
    finally:
        site.start()
    assert_gateway_goes_on(site, person, marker)
