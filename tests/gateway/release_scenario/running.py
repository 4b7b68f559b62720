"""The steps that change sessions beside the running gateway."""

import contextlib
import json
import re
import time
from pathlib import Path

import free_pages
from harness.chats import dm, group, message
from harness.host import WAY_IN_SECONDS
from harness.waiting import wait_for
from release_scenario.user import DUE, ERASED_LIVE, ERASED_STOPPED, HELD, HOLD_RULE, PROBES, User
from release_scenario.verdicts import Failed, check, not_done, note, output_of


def import_first(user: User) -> None:
    host = user.host
    host.add_agent("old", [31])
    user.write_legacy("old", 31, "from-the-files")
    host.worker.run("import")
    host.start()
    host.telegram.say(31, "#t-first")

    def refusal() -> re.Match[str] | None:
        return re.search(r"[^\n]{0,60}uses schema version 1\b[^\n]*", host.gateway.log)

    wait_for(lambda: host.telegram.replies(chat=31) or refusal(), "the first reply", 180)
    if not host.telegram.replies("#t-first"):
        advice = host.worker.json("status", code=None)["attention"]
        raise AssertionError(f"the gateway runs and does not answer: {refusal()}; {advice}")
    check(user.remembers(31, "from-the-files"), "the imported text is not in the prompt")


def carry(user: User) -> None:
    rule = {"key": dm(11), "tokensOver": 5, "carry": 2}
    user.host.worker.configure({"reset": {"rules": [rule]}})
    user.host.worker.shift_clock(minutes=30)
    try:
        user.job(dm(11), "rule-reset", "reset")
    finally:
        user.host.worker.configure({})
    prompt = user.say(11, "after the reset")
    user.host.wait_until_idle(dm(11))
    check("aardvark" not in prompt, "old text is in the next prompt")
    check(
        prompt.count("buffalo") == 1,
        f"the carried text is {prompt.count('buffalo')} times in the prompt",
    )


def scheduled_reset(user: User) -> None:
    user.talk(12, "secret-twelve")
    user.host.worker.shift_clock(hours=2)
    user.job(dm(12), "idle-sweep", "reset")
    prompt = user.say(12, "after the reset")
    user.host.wait_until_idle(dm(12))
    check("secret-twelve" not in prompt, "old text is in the next prompt")


def restore_reset(user: User) -> None:
    user.talk(13, "secret-thirteen")
    time.sleep(WAY_IN_SECONDS)
    user.change([dm(13)], "reset", dm(13))
    user.change([dm(13)], "restore", dm(13))
    check(user.remembers(13, "secret-thirteen"), "the conversation is not back")


def archive(user: User) -> None:
    user.talk(14, "secret-fourteen")
    user.change([dm(14)], "archive", dm(14))
    check(dm(14) not in user.host.rpc.sessions(), "still listed")
    check(user.remembers(14, "secret-fourteen"), "revived without its conversation")
    check("archivedAt" not in user.host.home.entries()[dm(14)], "still archived")


def delete(user: User) -> None:
    user.talk(15, "secret-fifteen")
    time.sleep(WAY_IN_SECONDS)
    user.change([dm(15)], "delete", dm(15))
    check(dm(15) not in user.host.rpc.sessions(), "still listed")
    check("secret-fifteen" in user.host.worker.run("transcript", dm(15)).stdout, "no copy is kept")


def undelete(user: User) -> None:
    user.change([dm(15)], "restore", dm(15))
    check(user.remembers(15, "secret-fifteen"), "the conversation is not back")


def move(user: User) -> None:
    user.talk(16, "secret-sixteen")
    user.change([dm(16), dm(17)], "move", dm(16), dm(17))
    listed = user.host.rpc.sessions()
    check(dm(17) in listed and dm(16) not in listed, "the listing is as before")
    check(user.remembers(17, "secret-sixteen"), "the new key lacks the conversation")


def hold(user: User) -> None:
    user.talk(43, "keep me")
    user.host.rpc.turn(HELD, "hello")
    user.host.wait_until_idle(HELD)
    before = user.host.home.entries()[HELD]
    user.host.worker.configure({"retention": {"rules": [HOLD_RULE]}})
    user.job(HELD, "holds", "pin")
    check(user.host.home.entries()[HELD] == before | {"pinnedAt": 0}, "more than the pin changed")
    check(user.host.rpc.sessions(search=HELD)[HELD]["pinned"], "the gateway shows no pin")


def spool(user: User) -> None:
    host = user.host
    host.worker.spool(message(18, "from a program #t-spooled", sender={"id": "18"}))
    done = host.worker.run("--run-once", "--job", "spool-ingest", code=None)
    said = output_of(done)
    if done.returncode and not host.model.asked("#t-spooled"):
        raise not_done(done)
    with contextlib.suppress(TimeoutError):
        wait_for(lambda: host.telegram.replies("#t-spooled", chat=18), "the reply", 30)
    counts = len(host.model.asked("#t-spooled")), len(host.telegram.replies("#t-spooled", chat=18))
    check(counts == (1, 1), f"turns and replies: {counts}, {said}")
    if done.returncode:
        raise Failed(f"answered once, but {said}")


def erase(user: User, person: int, marker: str) -> str:
    host = user.host
    check(any("openclaw-agent" in path for path in user.holders(marker)), "nothing to erase")
    others = {key: host.home.events(key) for key in host.home.entries() if key != dm(person)}
    before = user.snapshot([dm(person)])
    done = host.worker.run("erase", "--person", f"telegram:{person}", "--yes", "--json", code=None)
    said = output_of(done)
    if done.returncode == 3:
        note(f"erase left something for the next reclaim: {json.loads(done.stdout)['unfinished']}")
        if (rest := host.worker.run("--run-once", "--job", "reclaim", code=None)).returncode:
            raise not_done(rest)
    elif done.returncode:
        check(user.snapshot([dm(person)]) == before, f"half done, {said}")
        raise not_done(done)
    named = tuple(remainder["path"] for remainder in json.loads(done.stdout)["remains"])
    found = sorted({*user.holders(marker), *user.holders(str(person))})
    unnamed = [
        p for p in found if not p.startswith(named) or "/agents/" in p or "/sessionwarden/" in p
    ]
    check(not unnamed, f"the bytes are still in {unnamed}")
    check({key: host.home.events(key) for key in host.home.entries()} == others, "others changed")
    return f"left, as it says, in {[Path(path).name for path in found]}"


def erase_live(user: User) -> str:
    user.talk(ERASED_LIVE, "zanzibarquokka")
    time.sleep(WAY_IN_SECONDS)
    return erase(user, ERASED_LIVE, "zanzibarquokka")


def reclaim(user: User) -> str:
    home = user.host.home
    free_pages.make(home, 12)
    before = free_pages.free_bytes(home)
    user.change([], "--run-once", "--job", "reclaim")
    check(free_pages.free_bytes(home) < before / 4, "exit 0, and the free pages are still there")
    return f"{before >> 20} MiB given back"


def fill(user: User) -> None:
    """Sessions for the steps that follow."""
    for chat, text in (
        (21, "secret-21"),
        (22, "secret-22"),
        (ERASED_STOPPED, "timbuktuwombat"),
        (41, "hello"),
        (-42, "hello"),
    ):
        user.say(chat, text)
    keys = [DUE, PROBES["hook"], PROBES["chat without a channel"]]
    for key in keys:
        user.host.rpc.turn(key, "hello")
    user.host.wait_until_idle(*keys, dm(21), dm(22), dm(ERASED_STOPPED), dm(41), group(-42))
