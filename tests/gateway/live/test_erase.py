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


def assert_new_start(host, person, marker):
    """They write twice more. The model is shown both messages, and nothing from before."""
    asked = len(host.model.requests)
    for tag in ("#t-again", "#t-later"):
        assert tag in host.chat(person, tag).text
        host.wait_until_idle(dm(person))
    prompts = [request.text for request in host.model.requests[asked:]]
    assert [prompt for prompt in prompts if marker in prompt] == []
    assert "#t-again" in prompts[-1]
    host.worker.run("--run-once", "--job", "reclaim")
    kept = [text for role, text in host.home.messages(dm(person)) if role == "user"]
    assert len(kept) == 2 and "#t-again" in kept[0] and "#t-later" in kept[1]
    assert not any("/agents/" in path for path in holders(host, marker))


def assert_web_chat_starts_a_goal(host):
    """The gateway refuses that while a plugin has `reply_dispatch` for ordinary turns."""
    key = "agent:main:goal"
    host.rpc.call("sessions.create", key=key)
    intent = {"kind": "session-goal-start", "version": 1, "issuedAtMs": int(time.time() * 1000)}
    host.rpc.call("chat.send", sessionKey=key, message="tidy", idempotencyKey="goal", intent=intent)
    assert host.home.entries()[key]["goal"]["objective"] == "tidy"
    host.rpc.call("sessions.delete", key=key)


@pytest.mark.thorough
def test_who_is_erased_at_once_and_writes_again_is_not_quoted(host):
    person, marker = 7_700_336_677, "samarkandokapi"
    host.chat(person, f"#t-{marker}")
    host.worker.run("erase", "--person", f"telegram:{person}", "--yes")
    assert_new_start(host, person, marker)
    assert_web_chat_starts_a_goal(host)


@pytest.mark.long
def test_who_is_erased_while_the_gateway_is_stopped_is_not_quoted(host):
    person, marker = 7_700_447_788, "valparaisonumbat"
    host.chat(person, f"#t-{marker}")
    host.wait_until_idle(dm(person))
    host.gateway.stop()
    try:
        host.worker.run("erase", dm(person), "--yes")
    finally:
        host.start()
    assert_new_start(host, person, marker)


@pytest.mark.thorough
def test_a_cron_job_that_writes_to_them_is_listed_with_its_command(host):
    person = 7_700_558_899
    host.chat(person, "remind me")
    host.wait_until_idle(dm(person))

    def add_job(to):
        return host.rpc.call(
            "cron.add",
            name=f"for {to}",
            agentId="main",
            schedule={"kind": "every", "everyMs": 86_400_000},
            sessionTarget="isolated",
            wakeMode="now",
            payload={"kind": "agentTurn", "message": "the dentist"},
            delivery={"mode": "announce", "channel": "telegram", "to": str(to)},
        )["id"]

    theirs, others = add_job(person), add_job(481)
    try:
        jobs = host.worker.json("erase", dm(person), "--dry-run")["cronJobs"]
        assert [job["command"] for job in jobs] == [f"openclaw cron rm {theirs}"]
    finally:
        for job in (theirs, others):
            host.rpc.call("cron.remove", id=job)
