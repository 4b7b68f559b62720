"""What becomes of a spooled message's turn: its sender's limits, its reply, and a failure."""

import pytest

from harness.chats import dm, group, message
from harness.host import Host
from harness.releases import V7, V8, V9
from harness.waiting import wait_for
from live.conftest import ALL_TOOLS_OFFERED, ROOMS
from live.test_spool import ingest, reasons
from live.test_without_plugin import disabled_plugin, reload_plugin

thorough = pytest.mark.thorough
with_plugin = pytest.mark.parametrize("running", [V9, V8], indirect=True)


def hook(name, text, **fields):
    return {"kind": "hook", "hookId": name, "text": text} | fields


def causes(host, key):
    return [row["cause"] for row in host.worker.json("history", key)["history"]]


def times_stored(host, key, tag):
    return sum(text.count(tag) for role, text in host.home.messages(key) if role == "user")


def assert_failed_and_then_answered_once(host, chat, mend):
    """The model is broken until `mend`. With the plugin, the two messages go by different calls."""
    tags = {dm(chat): f"#t-dm-{chat}", f"agent:main:hook:h{chat}": f"#t-hook-{chat}"}
    first, second = tags.values()
    address = {"channel": "telegram", "to": chat}
    ingest(host, message(chat, first, id=1), hook(f"h{chat}", second, **address), code=3)
    failed = host.worker.json("spool", "list")["failed"]
    assert {file["sessionKey"]: file["turnFailed"] for file in failed} == dict.fromkeys(tags, True)
    assert host.worker.json("status")["spool"]["failedTurns"] == 2
    assert not host.telegram.replies(chat=chat)

    mend()
    host.worker.run("spool", "retry", *(file["shortName"] for file in failed))
    ingest(host)
    for key, tag in tags.items():
        assert causes(host, key) == ["failed", "answered"] and times_stored(host, key, tag) == 1
        assert sum(tag in request.text for request in host.model.requests) == 1
    assert len(host.telegram.replies(chat=chat)) == 2 and not host.worker.spooled("failed")


@thorough
def test_a_turn_that_the_model_refuses_is_shown_and_a_retry_answers_it(host):
    host.model.error = 400, "made-up refusal"
    assert_failed_and_then_answered_once(host, 141, lambda: setattr(host.model, "error", None))


@pytest.mark.long
@with_plugin
def test_a_reply_that_the_channel_refuses_is_a_failure(host):
    host.telegram.blocked_by.add(143)
    ingest(host, message(143, "hi"), hook("h143", "hi", channel="telegram", to=143), code=3)
    assert reasons(host).count("its reply could not be sent") == 2


@pytest.mark.long
@with_plugin
def test_with_the_model_stopped_a_turn_is_shown_as_failed_and_a_retry_answers_it(host):
    host.model.close()
    assert_failed_and_then_answered_once(host, 142, host.model.reopen)


@thorough
@with_plugin
def test_a_sender_keeps_their_own_limits(host):
    ingest(
        host,
        message(130, "#t-unlimited"),
        message(131, "#t-global-rule"),
        message(132, "#t-dm-rule"),
        message(-133, "#t-room-rule", sender={"id": 133}),
    )
    everything = set(host.model.asked("#t-unlimited")[0].tools)
    denied = {"#t-global-rule": "exec", "#t-dm-rule": "write", "#t-room-rule": "read"}
    for tag, tool in denied.items():
        assert tool in everything - set(host.model.asked(tag)[0].tools)
        assert len(host.telegram.replies(tag)) == 1
    for key, sender in {dm(130): "130", group(-133): "133"}.items():
        [said] = [e["message"] for e in host.home.events(key) if "#t-" in str(e)][:1]
        assert said["__openclaw"]["senderId"] == sender


def assert_turn_has_no_caller(host, chat):
    ingest(host, message(chat, f"SHOW-CALLER #t-caller{chat}"))
    assert "caller: nobody" in host.model.asked(f"#t-caller{chat}")[0].text
    assert host.telegram.replies(f"#t-caller{chat}")


@thorough
@with_plugin
def test_a_senders_turn_has_none_of_the_workers_rights(host):
    host.rpc.turn(dm(7312), "SHOW-CALLER #t-admins-turn")
    assert "caller: operator.admin" in host.model.asked("#t-admins-turn")[0].text
    assert_turn_has_no_caller(host, 7313)


@pytest.mark.long
@pytest.mark.parametrize("running", [V9], indirect=True)
def test_nor_has_it_those_of_the_admin_who_loaded_the_plugin(host):
    reload_plugin(host)
    assert_turn_has_no_caller(host, 7314)


def room_terms(host, tag):
    [request] = host.model.asked(tag)
    has_skills = "<available_skills>" in request.text
    return "Speak of otters." in request.text, has_skills, "exec" in request.tools


@thorough
@with_plugin
def test_a_turn_has_its_rooms_prompt_skills_and_tool_rules(host):
    def label():
        return host.home.entries()[group(-7310)]["delivery"]["origin"]["label"]

    host.chat(7315, "#t-by-adapter", group=-7310)
    host.wait_until_idle(group(-7310))
    adapters_label = label()
    ingest(
        host,
        message(-7310, "#t-by-sender", sender={"id": 7315}),
        message(7315, "#t-in-no-room"),
    )
    for tag in ("#t-by-adapter", "#t-by-sender"):
        assert room_terms(host, tag) == (True, False, False), tag
    assert room_terms(host, "#t-in-no-room") == (False, True, True)
    assert label() == adapters_label


@pytest.mark.long
def test_an_owners_message_has_the_rooms_terms_and_a_strangers_rights(tmp_path):
    """Where the room has no list of skills, it takes the gateway's own call."""
    with Host(tmp_path, V9, ROOMS | ALL_TOOLS_OFFERED, telegram=True, plugin=True) as host:
        host.home.configure({"commands": {"ownerAllowFrom": ["telegram:7316"]}})
        host.start()
        host.chat(7316, "#t-real-owner", group=-7310)
        ingest(
            host,
            message(-7310, "#t-no-sender", sender={"id": 7316}),
            message(-7311, "#t-own-call", sender={"id": 7316}, teamId="T1"),
        )
        assert room_terms(host, "#t-no-sender") == (True, False, False)
        assert room_terms(host, "#t-own-call") == (True, True, False)
        assert host.home.entries()[group(-7311)]["space"] == "T1"
        tags = "#t-real-owner", "#t-no-sender", "#t-own-call"
        has_owners_tool = ["gateway" in host.model.asked(tag)[0].tools for tag in tags]
        assert has_owners_tool == [True, False, False]


@pytest.mark.long
def test_without_the_plugin_a_sender_with_limits_and_a_dock_are_set_aside(host):
    def check():
        dock = message(135, "/dock-slack")
        ingest(host, message(131, "#t-no-plugin"), dock, message(134, "#t-no-limits"), code=3)
        assert 'tools.toolsBySender["id:131"]' in reasons(host) and "cannot dock" in reasons(host)
        assert not host.model.asked("#t-no-plugin") and host.telegram.replies("#t-no-limits")

    if host.release == V7:
        check()
    else:
        with disabled_plugin(host):
            check()


@thorough
def test_hooks_and_cron_runs_are_answered_at_their_address(host):
    topic = {"channel": "telegram", "peer": {"kind": "group", "id": -137}, "threadId": 4}
    ingest(
        host,
        hook("build", "#t-hook-address", channel="telegram", to=136),
        {"kind": "cron", "jobId": "digest", "text": "#t-cron-address"} | topic,
    )
    assert [sent.chat for sent in host.telegram.replies("#t-hook-address")] == [136]
    assert [(s.chat, s.topic) for s in host.telegram.replies("#t-cron-address")] == [(-137, 4)]


@thorough
@with_plugin
def test_dock_moves_the_gateways_replies(host):
    key, on_slack = "agent:main:slack:direct:grace", {"kind": "direct", "id": "U135"}
    host.rpc.turn(key, "hello")
    ingest(host, {"channel": "slack", "peer": on_slack, "text": "/dock-telegram"})
    assert host.worker.actions(key) == ["dock"] and not host.model.asked("/dock")
    host.rpc.turn(key, "#t-docked", deliver=True)
    wait_for(lambda: host.telegram.replies("#t-docked", chat=135), "the reply on Telegram")


@thorough
def test_send_waits_for_the_reply_or_gives_the_reason(host):
    send = "send", "--wait", "--channel", "telegram", "--peer", "138"
    printed = host.worker.run(*send, "#t-awaited").stdout
    assert [printed.strip()] == [sent.text for sent in host.telegram.replies("#t-awaited")]
    host.model.error = 400, "made-up refusal"
    failed = host.worker.run(*send, "#t-refused", code=1)
    assert not failed.stdout and "its turn failed" in failed.stderr
