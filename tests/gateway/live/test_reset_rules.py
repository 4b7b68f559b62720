"""`reset.rules` on sessions whose turns a real gateway has failed."""

import pytest

from harness.chats import dm
from harness.releases import V8, V9
from harness.waiting import wait_for

on_v9 = pytest.mark.parametrize("running", [V9], indirect=True)
on_v9_and_v8 = pytest.mark.parametrize("running", [V9, V8], indirect=True)


def apply_rule(host, failed_turns, *keys, quiet="0s"):
    host.wait_until_idle(*keys)
    rule = {"key": list(keys), "failedTurns": failed_turns}
    host.worker.configure({"reset": {"quiet": quiet, "rules": [rule]}})
    return host.worker.run("--run-once", "--job", "rule-reset")


def failing(host):
    findings = host.worker.json("health", code=None)["findings"]
    return {found["key"]: found["problem"] for found in findings if found["check"] == "failing"}


def models_down(host):
    return [outage["model"] for outage in host.worker.json("health", code=None)["outages"]]


def fail_turns(host, chat, *texts):
    for text in texts:
        assert "mock reply" not in host.chat(chat, text).text
        host.wait_until_idle(dm(chat))


@on_v9_and_v8
@pytest.mark.thorough
def test_a_session_whose_history_the_model_rejects_is_named_reset_and_restored(host):
    sick, well = 601, 602
    host.chat(well, "hello")
    fail_turns(host, sick, "POISON", "hello?", "anyone?")
    assert "tool_use" in failing(host)[dm(sick)] and dm(well) not in failing(host)

    apply_rule(host, 3, dm(sick), dm(well))
    assert host.home.reset_hook_runs(dm(sick)) == host.worker.actions(dm(sick)) == ["reset"]
    assert host.worker.actions(dm(well)) == [] and dm(sick) not in failing(host)
    assert "#t-mended" in host.chat(sick, "#t-mended").text

    host.wait_until_idle(dm(sick))
    # As someone has written since, it names the command that goes ahead.
    advice = host.worker.run("restore", dm(sick), code=1).stderr
    host.worker.run(*advice.split("`")[1].split()[1:])
    assert any("POISON" in text for _, text in host.rpc.history(dm(sick)))
    apply_rule(host, 3, dm(sick))
    assert host.worker.actions(dm(sick)) == ["reset", "restore"]


@on_v9
def test_empty_answers_reset_the_person_who_keeps_trying_once_another_is_answered(host):
    sick, well = 605, 606
    fail_turns(host, sick, "MUTE #t-muted", "hello?", "anyone?")
    assert "#t-muted" in host.model.asked("anyone?")[-1].text
    assert (
        "last 3 turns failed; the last error: the model's answer was empty"
        in failing(host)[dm(sick)]
    )
    apply_rule(host, 3, dm(sick), quiet="10m")
    assert host.worker.actions(dm(sick)) == []

    host.chat(well, "hello")
    apply_rule(host, 3, dm(sick), dm(well), quiet="10m")
    assert (host.worker.actions(dm(sick)), host.worker.actions(dm(well))) == (["reset"], [])
    assert "#t-unmuted" in host.chat(sick, "#t-unmuted").text
    assert "#t-muted" not in host.model.asked("#t-unmuted")[-1].text


@on_v9
def test_timeouts_are_a_finding_and_an_outage_and_cost_nobody_their_context(host):
    key = "agent:main:explicit:timeouts"
    host.rpc.turn(key, "#t-before-timeouts")
    host.model.holds_all = True
    try:
        for _ in range(3):
            assert host.rpc.turn(key, "anyone?", timeout=1)["status"] == "timeout"
    finally:
        host.model.holds_all = False
    host.wait_until_idle(key)
    assert "last 3 turns failed; the last error: request timed out" in failing(host)[key]
    assert "mock/m1" in models_down(host)

    host.rpc.turn("agent:main:explicit:no-timeouts", "hello")
    apply_rule(host, 1, key)
    assert "mock/m1" not in models_down(host)
    host.rpc.turn(key, "#t-after-timeouts")
    assert "#t-before-timeouts" in host.model.asked("#t-after-timeouts")[-1].text
    assert key not in failing(host)


@on_v9
def test_a_model_that_takes_no_tools_costs_nobody_their_context(host):
    host.chat(607, "#t-before-setting")
    host.wait_until_idle(dm(607))
    host.model.error = 404, "No endpoints found that support tool use."
    fail_turns(host, 607, "hello?")
    host.model.error = None
    host.chat(608, "hello")
    apply_rule(host, 1, dm(607))
    host.chat(607, "#t-after-setting")
    assert "#t-before-setting" in host.model.asked("#t-after-setting")[-1].text


@on_v9_and_v8
@pytest.mark.long
def test_with_the_model_down_for_all_nothing_is_reset(host):
    chats = 603, 604
    host.model.close()
    try:
        for chat in chats:
            host.telegram.say(chat, "hello")
        wait_for(lambda: all(host.telegram.replies(chat=chat) for chat in chats), "errors", 200)
    finally:
        host.model.reopen()
    apply_rule(host, 1, *map(dm, chats))
    for chat in chats:
        assert host.home.entries()[dm(chat)]["status"] != "done"
        assert host.worker.actions(dm(chat)) == host.home.reset_hook_runs(dm(chat)) == []
