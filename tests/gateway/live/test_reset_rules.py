"""`reset.rules` on sessions whose turns a real gateway has failed."""

import pytest

from harness.chats import dm
from harness.releases import V8, V9
from harness.waiting import wait_for

pytestmark = pytest.mark.parametrize("running", [V9, V8], indirect=True)


def apply_rule(site, failed_turns, *keys):
    site.wait_until_idle(*keys)
    rule = {"key": list(keys), "failedTurns": failed_turns}
    site.worker.configure({"reset": {"quiet": "0s", "rules": [rule]}})
    return site.worker.run("--run-once", "--job", "rule-reset")


def failing(site):
    findings = site.worker.json("health", code=None)["findings"]
    return {found["key"]: found["problem"] for found in findings if found["check"] == "failing"}


def fail_turns(site, chat, *texts):
    for text in texts:
        assert "mock reply" not in site.chat(chat, text).text
        site.wait_until_idle(dm(chat))


@pytest.mark.thorough
def test_a_session_whose_history_the_model_rejects_is_named_reset_and_restored(site):
    sick, well = 601, 602
    site.chat(well, "hello")
    fail_turns(site, sick, "POISON", "hello?", "anyone?")
    assert "tool_use" in failing(site)[dm(sick)] and dm(well) not in failing(site)

    apply_rule(site, 3, dm(sick), dm(well))
    assert site.home.reset_hook_runs(dm(sick)) == site.worker.actions(dm(sick)) == ["reset"]
    assert site.worker.actions(dm(well)) == [] and dm(sick) not in failing(site)
    assert "#t-mended" in site.chat(sick, "#t-mended").text

    site.wait_until_idle(dm(sick))
    # As someone has written since, it names the command that goes ahead.
    advice = site.worker.run("restore", dm(sick), code=1).stderr
    site.worker.run(*advice.split("`")[1].split()[1:])
    assert any("POISON" in text for _, text in site.rpc.history(dm(sick)))
    apply_rule(site, 3, dm(sick))
    assert site.worker.actions(dm(sick)) == ["reset", "restore"]


@pytest.mark.long
def test_with_the_model_down_for_all_nothing_is_reset(site):
    chats = 603, 604
    site.model.close()
    try:
        for chat in chats:
            site.telegram.say(chat, "hello")
        wait_for(lambda: all(site.telegram.replies(chat=chat) for chat in chats), "errors", 200)
    finally:
        site.model.reopen()
    apply_rule(site, 1, *map(dm, chats))
    for chat in chats:
        assert site.home.entries()[dm(chat)]["status"] != "done"
        assert site.worker.actions(dm(chat)) == site.home.reset_hook_runs(dm(chat)) == []
