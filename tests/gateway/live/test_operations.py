"""An erasure that has to wait for a turn, while the person goes on writing."""

import pytest

from harness.chats import dm
from harness.releases import V9
from harness.waiting import wait_for
from live.test_erase import holders

pytestmark = [pytest.mark.parametrize("running", [V9], indirect=True), pytest.mark.thorough]


def erase_during_a_turn(host, person, marker):
    host.telegram.say(person, f"#t-{marker} HOLD")
    wait_for(lambda: host.model.asked(marker), "the turn")
    erase = host.worker.start("erase", "--person", f"telegram:{person}", "--yes")
    wait_for(lambda: host.worker.json("status")["operations"], "the erasure to begin")
    return erase


def assert_goes_on_without(host, person, marker, kept):
    asked = len(host.model.requests)
    assert "#t-last" in host.chat(person, "#t-last").text
    host.wait_until_idle(dm(person))
    assert [request for request in host.model.requests[asked:] if marker in request.text] == []
    written = "\n".join(text for role, text in host.home.messages(dm(person)) if role == "user")
    assert [tag for tag in kept if tag not in written] == []
    host.worker.run("--run-once", "--job", "reclaim")
    assert not any("/agents/" in path for path in holders(host, marker))


def test_the_session_goes_when_its_turn_ends(host):
    person, marker = 7_700_661_100, "zermattlemur"
    erase = erase_during_a_turn(host, person, marker)
    host.model.release()
    assert erase.wait(timeout=60) == 0, host.worker.log
    assert_goes_on_without(host, person, marker, ["#t-last"])


def test_a_message_behind_that_turn_is_answered_and_kept(host):
    person, marker = 7_700_772_211, "kathmanduibex"
    erase = erase_during_a_turn(host, person, marker)
    host.telegram.say(person, "#t-queued-behind")
    host.model.release()
    replies = host.telegram.replies
    wait_for(
        lambda: any("#t-queued-behind" in sent.text for sent in replies(chat=person)), "its answer"
    )
    assert erase.wait(timeout=60) == 0, host.worker.log
    print(host.worker.log)
    assert_goes_on_without(host, person, marker, ["#t-queued-behind", "#t-last"])
