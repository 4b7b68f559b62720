"""A 90-day text rule beside a running gateway, on six months of customers.

The months come by import, with a reset in place for each day, as the gateway writes it. The last
step moves the worker's clock, so that the rule also takes what this gateway has written and reset.
"""

import itertools
import json
import threading
import time
import uuid
from datetime import UTC, datetime

import pytest

from harness.chats import dm, group
from harness.relay import Relay
from harness.releases import V9
from harness.trial import GOLDEN_RATIO
from harness.waiting import wait_for
from live.test_erase import holders

DAY = 86_400
MAIN = "agent:main:main"
REGULAR, QUIET = range(9100, 9130), range(9200, 9230)
"""Each regular has written today. One in five does so every day, and the others every week."""
YESTERDAY, DELETED, PINNED, FOREVER, UNBROKEN, ROOM = 9301, 9302, 9303, 9304, 9305, -9306
AIMED = [chat for pair in zip(REGULAR[:25], QUIET[:25], strict=True) for chat in pair]
EACH_PASS = 10
LONGEST_LEAD = 0.5


def word(chat, days):
    return f"{'old' if days > 90 else 'new'}{abs(chat)}day{days}end"


def stories():
    """By key: its chat, and for each of its conversations the days on which they wrote."""
    daily = [[days] for days in range(180, -1, -1) if days != 90]
    found = {dm(chat): (chat, daily if chat % 5 == 0 else daily[::-7][::-1]) for chat in REGULAR}
    found |= {dm(chat): (chat, [[170], [101, 100]]) for chat in QUIET}
    return found | {
        MAIN: (1, [[150], [120]]),
        dm(YESTERDAY): (YESTERDAY, daily[:-1]),
        dm(DELETED): (DELETED, [[140], [20]]),
        dm(PINNED): (PINNED, [[130]]),
        dm(FOREVER): (FOREVER, [[130]]),
        dm(UNBROKEN): (UNBROKEN, [[130, 60, 0]]),
        group(ROOM): (ROOM, [[130]]),
    }


def write_session(host, chat, story, now):
    session_id, events = str(uuid.uuid4()), []

    def add(at, **event):
        stamp = datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%S.000Z")
        parent = events[-1]["id"] if len(events) > 1 else None
        events.append({"id": f"{len(events):08x}", "parentId": parent, "timestamp": stamp} | event)

    add(now - story[0][0] * DAY, type="session", version=3, id=session_id, cwd=str(host.home.path))
    del events[0]["parentId"]
    for number, conversation in enumerate(story):
        if number:
            add(now - conversation[0] * DAY, type="reset", reason="daily")
        for days in conversation:
            for role in ("user", "assistant"):
                at, content = now - days * DAY, [{"type": "text", "text": word(chat, days)}]
                message = {"role": role, "content": content, "timestamp": at * 1000}
                add(at, type="message", message=message)
    transcript = host.home.legacy_index().with_name(f"{session_id}.jsonl")
    transcript.write_text("".join(json.dumps(event) + "\n" for event in events))
    last = (now - story[-1][-1] * DAY) * 1000
    times = dict.fromkeys(("updatedAt", "sessionStartedAt", "lastInteractionAt"), last)
    route = {"channel": "telegram", "to": f"telegram:{chat}", "accountId": "default"}
    entry = {"chatType": "direct" if chat > 0 else "group", "deliveryContext": route}
    return (
        times | entry | {"sessionId": session_id} | ({"pinnedAt": last} if chat == PINNED else {})
    )


def import_customers(host):
    host.home.configure({"meta": {"lastTouchedVersion": host.release}})
    index, now = host.home.legacy_index(), int(time.time()) - 3600
    index.parent.mkdir(parents=True)
    entries = {key: write_session(host, *story, now) for key, story in stories().items()}
    index.write_text(json.dumps(entries))
    host.worker.run("import")
    host.worker.run("delete", dm(DELETED))


def set_rule(host, selector, grace="0", **more):
    forever = [{"key": dm(FOREVER), "keep": "forever"}]
    text = [selector | {"olderThan": "90d"}]
    host.worker.configure(
        {"retention": {"text": text, "rules": forever, "eraseGrace": grace}} | more
    )


def erase_all_that_is_due(host):
    def is_done():
        host.worker.run("--run-once", "--job", "retention,reclaim", code=None)
        status = host.worker.json("status")
        text = status["textRetention"]
        is_left = text["toErase"]["conversations"] or status["operations"] or text["awaitsRewrite"]
        return not is_left and text

    return wait_for(is_done, "the rule to have erased all", 60)


def aim_at_an_erasure(host, relay, chats, seconds):
    """Returns how long the erasure took, and how many of the messages were sent before its end.

    Some are aimed at the call that resets an erased conversation. The others are spread from just
    before the erasure to its end, which is expected after `seconds`.
    """
    sent, senders = {}, {}

    def send(chat):
        sent[chat] = time.time()
        host.telegram.say(chat, f"SLOW:0.3 #t-aimed{chat}-")

    def send_after(chat, delay):
        senders[chat] = threading.Timer(delay, send, [chat])
        senders[chat].start()

    def aim(call):
        chat = next((chat for chat in chats if call["params"].get("key") == dm(chat)), None)
        if chat and chat not in senders:
            aim = 2 * (chat * GOLDEN_RATIO % 1) - 1
            send_after(chat, max(aim, 0) * 0.3)
            time.sleep(min(aim, 0) ** 2 * LONGEST_LEAD)

    def has_ended():
        """An erasure waits for each turn that saw its text, and the next pass finishes it."""
        done = host.worker.run("--run-once", "--job", "retention", code=None)
        print(done.stdout, done.stderr)
        return "an erasure is not finished" not in done.stderr

    relay.on_call = aim
    set_rule(host, {"key": [dm(chat) for chat in chats]}, gateway={"url": relay.url})
    for chat in set(chats) - set(QUIET[::2]):
        send_after(chat, chat * GOLDEN_RATIO % 1 * (LONGEST_LEAD + seconds))
    time.sleep(LONGEST_LEAD)
    began_at = time.time()
    wait_for(has_ended, "the erasure to end", 60)
    ended_at = time.time()
    assert set(senders) == set(chats), "the worker made no call"
    for chat in chats:
        wait_for(lambda chat=chat: host.telegram.replies(chat=chat), f"a reply to {chat}")
    return ended_at - began_at, sum(at < ended_at for at in sent.values())


def assert_own_context(host, chat, tag, expected, perhaps=()):
    """The model was shown the words of these days, and no other of the imported ones."""
    (request,) = host.model.asked(tag)
    shown = {it for it in request.text.split() if it.endswith("end") and it[:3] in ("old", "new")}
    assert shown - {word(chat, days) for days in perhaps} == {word(chat, days) for days in expected}


def assert_old_text_only_where_status_says(host, status):
    too_old = status["rules"][0]["tooOld"] | {"unselected": status["unselected"]}
    named = {why: [session["key"] for session in text["oldest"]] for why, text in too_old.items()}
    assert named == {
        "pinned": [dm(PINNED)],
        "forever": [dm(FOREVER)],
        "newer-messages": [dm(UNBROKEN)],
        "unselected": [group(ROOM)],
    }
    for chat in (PINNED, FOREVER, UNBROKEN, ROOM):
        assert holders(host, word(chat, 130))
    erased = [f"old{chat}day" for chat in (1, *REGULAR, *QUIET, YESTERDAY, DELETED)]
    # The gateway copies the whole store when it adopts an imported one.
    copies = [path for path in status["otherPlaces"] if path.endswith(".bak")]
    assert [path for path in holders(host, *erased) if path not in copies] == []
    for key, (chat, story) in stories().items():
        text = host.worker.run("transcript", key).stdout
        is_named = [key] in named.values()
        for days in itertools.chain(*story):
            assert (word(chat, days) in text) == (days < 90 or is_named), (key, days)


def erase_what_the_gateway_wrote(host):
    """Ninety days on, today's first conversations are too old and those after them are not."""
    chats = [YESTERDAY, REGULAR[0], QUIET[0]]
    tags = ["#t-yesterday", *(f"#t-aimed{chat}-" for chat in chats[1:])]
    host.wait_until_idle(*map(dm, chats))
    limit = time.time()
    for chat in chats:
        host.rpc.call("sessions.reset", key=dm(chat))
        host.chat(chat, f"#t-after{chat}-")
    host.wait_until_idle(*map(dm, chats))
    set_rule(host, {"key": [dm(chat) for chat in chats]})
    host.worker.set_clock(limit + 90 * DAY)
    places = tuple(erase_all_that_is_due(host)["otherPlaces"])
    found = holders(host, *tags, *(f"new{chat}day" for chat in chats))
    print("left:", found)
    assert [path for path in found if not path.startswith(places)] == []
    for chat, tag in zip(chats, tags, strict=True):
        assert f"#t-last{chat}-" in host.chat(chat, f"#t-last{chat}-").text
        (request,) = host.model.asked(f"#t-last{chat}-")
        assert f"#t-after{chat}-" in request.text and tag not in request.text


@pytest.mark.long
def test_text_is_kept_for_ninety_days_and_no_message_is_lost(new_host):
    reset = {"mode": "daily", "atHour": (datetime.now(UTC).hour + 12) % 24}
    # Without tools and skills a turn costs the gateway less.
    config = {
        "session": {"reset": reset},
        "tools": {"deny": ["*"]},
        "agents": {"defaults": {"skills": []}},
    }
    host = new_host(V9, config, telegram=True, plugin=True)
    import_customers(host)
    host.start()
    wait_for(lambda: host.worker.json("status")["plugin"]["state"] == "ready", "the plugin")
    # The gateway resets these two itself, and keeps their last messages in the model's sight.
    host.chat(YESTERDAY, "#t-yesterday")
    assert_own_context(host, YESTERDAY, "#t-yesterday", [1])
    host.chat(QUIET[-1], "#t-back")
    assert_own_context(host, QUIET[-1], "#t-back", [100], perhaps=[101])

    with Relay(host.gateway.port) as relay:
        seconds, raced = 1, 0
        for start in range(0, len(AIMED), EACH_PASS):
            seconds, met = aim_at_an_erasure(host, relay, AIMED[start : start + EACH_PASS], seconds)
            raced += met
    print(f"{raced} of {len(AIMED)} messages were sent before their erasure had ended")
    assert raced > len(AIMED) / 2

    set_rule(host, {"kind": "direct"}, grace="2s")
    status = erase_all_that_is_due(host)
    print(host.worker.run("status").stdout)
    for chat in AIMED:
        tag = f"#t-aimed{chat}-"
        assert [tag in reply.text for reply in host.telegram.replies(chat=chat)] == [True]
        assert len(host.telegram.replies(tag)) == 1
        assert [role for role, text in host.home.messages(dm(chat)) if tag in text] == [
            "user",
            "assistant",
        ]
        # A message that is ahead of the erasure still meets the old conversation.
        assert_own_context(host, chat, tag, [0] if chat in REGULAR else [], perhaps=[101, 100])
    assert_old_text_only_where_status_says(host, status)

    for chat in (REGULAR[5], REGULAR[-1], *QUIET[1:3], *QUIET[-2:], UNBROKEN):
        tag = f"#t-later{chat}-"
        assert tag in host.chat(chat, tag).text
        expected = [130, 60, 0] if chat == UNBROKEN else [0] if chat in REGULAR else []
        assert_own_context(host, chat, tag, expected)
        assert (f"#t-aimed{chat}-" in host.model.asked(tag)[0].text) == (chat in AIMED)
    host.rpc.turn(MAIN, "#t-main")
    assert_own_context(host, 1, "#t-main", [])

    erase_what_the_gateway_wrote(host)
    assert host.home.query("PRAGMA integrity_check") == [("ok",)]
