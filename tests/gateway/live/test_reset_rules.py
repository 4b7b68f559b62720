"""`reset.rules` on sessions whose turns a real gateway has failed."""

import pytest

from harness.chats import dm
from harness.releases import V8, V9
from harness.waiting import wait_for

pytestmark = pytest.mark.parametrize("running", [V9, V8], indirect=True)


def apply_rule(host, failed_turns, *keys):
    host.wait_until_idle(*keys)
    rule = {"key": list(keys), "failedTurns": failed_turns}
    host.worker.configure({"reset": {"quiet": "0s", "rules": [rule]}})
    return host.worker.run("--run-once", "--job", "rule-reset")


def failing(host):
    findings = host.worker.json("health", code=None)["findings"]
    return {found["key"]: found["problem"] for found in findings if found["check"] == "failing"}


def fail_turns(host, chat, *texts):
    for text in texts:
        assert "mock reply" not in host.chat(chat, text).text
        host.wait_until_idle(dm(chat))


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
