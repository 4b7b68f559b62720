"""The worker while its gateway starts, stops, crashes or is upgraded, and other ways to log in."""

import re
import signal
import time

import pytest

from harness.chats import dm, message
from harness.releases import RELEASES, V7, V8, V9
from harness.site import PLUGIN
from harness.waiting import wait_for

thorough = pytest.mark.thorough


def tags(site, chat, role):
    texts = [text for own, text in site.home.messages(dm(chat)) if own == role]
    return re.findall(r"#t-[\w-]+", " ".join(texts))


@pytest.fixture
def site(new_site, release):
    return new_site(release, telegram=True)


@pytest.mark.thorough
@pytest.mark.parametrize("release", RELEASES)
def test_spooled_messages_survive_crashes_of_both_sides(site, release, request):
    """100 messages over 10 sessions; in the short pass, 20 over 4."""
    in_full = request.config.getoption("--thorough")
    chats, each = (range(1, 11), 10) if in_full else (range(1, 5), 5)
    expected = {chat: [f"#t-{chat}-{n}" for n in range(each)] for chat in chats}
    if release != V7:
        # An owner's messages go by the gateway's own call, and the others' through the plugin.
        site.add_plugin("sessionwarden", PLUGIN)
        owners = [f"telegram:{chat}" for chat in chats if chat % 2]
        site.home.configure({"commands": {"ownerAllowFrom": owners}})
    site.start()
    for n in range(each):
        # The gateway dies in the held turns: those with the model, and those queued behind them.
        # Killed just after a reply has gone out, it may by itself send that reply again.
        hold = " HOLD" if n == each // 2 else ""
        # Half have an id, and half are known only by their place in a file.
        fields = {"id": n} if n % 2 else {}
        site.worker.spool(*(message(c, expected[c][n] + hold, **fields) for c in chats))

    def is_held_up():
        before = len(site.model.requests), len(site.telegram.sent)
        time.sleep(3)
        return site.model.asked("HOLD") and before == (
            len(site.model.requests),
            len(site.telegram.sent),
        )

    site.worker.run_until_crash(f"after-live-send:{len(chats) + 1}")
    site.worker.run_until_crash("before-live-receipt:2")
    site.worker.start()
    wait_for(is_held_up, "the held turns", 240)
    site.gateway.kill()
    site.model.stop_holding()
    site.start()
    wait_for(lambda: len(site.telegram.sent) >= 0.7 * each * len(chats), "most replies", 240)
    site.worker.kill()
    site.worker.start()
    wait_for(lambda: not site.worker.spooled(), "an empty spool", 300)
    wait_for(lambda: not any(r.get("hasActiveRun") for r in site.rpc.sessions().values()), "rest")

    assert not site.worker.spooled("failed")
    for chat in chats:
        assert tags(site, chat, "user") == expected[chat]
        answered = tags(site, chat, "assistant")
        # The gateway resumes the turn that its crash interrupted, under a prompt of its own.
        assert answered == [tag for tag in expected[chat] if tag in answered]
        assert len(answered) >= each - 1
        assert all(len(site.telegram.replies(tag)) <= 1 for tag in expected[chat])


@pytest.mark.long
@pytest.mark.parametrize("release", [V8])
def test_one_daemon_follows_a_gateway_through_start_stop_crash_and_upgrade(site):
    def is_stored(tag):
        return not site.worker.spooled() and tag in tags(site, 1, "user")

    site.worker.configure(
        {"rules": "2026.8", "gateway": {"grace": 0}, "spool": {"offline": "store"}}
    )
    site.start()
    site.chat(1, "#t-first")
    daemon = site.worker.start()
    site.worker.spool(message(1, "#t-live"))
    wait_for(lambda: is_stored("#t-live"), "a live delivery")

    # Crashed in mid-turn: the message is in the transcript, and is not stored a second time.
    site.worker.spool(message(1, "HOLD #t-interrupted"))
    wait_for(lambda: site.model.asked("#t-interrupted"), "the turn")
    site.gateway.kill()
    notice = {"kind": "system", "event": "exec", "sessionKey": dm(2), "text": "Backup failed"}
    site.worker.spool(message(2, "#t-direct"), notice)
    wait_for(lambda: not site.worker.spooled(), "a direct delivery")
    assert tags(site, 2, "user") == ["#t-direct"] and not site.model.asked("#t-direct")

    reloads = site.worker.log.count("has changed")
    site.worker.configure({"gateway": {"grace": 0}})
    daemon.send_signal(signal.SIGHUP)
    wait_for(lambda: site.worker.log.count("has changed") > reloads, "the new config")
    site.worker.spool(message(3, "#t-waited"))
    wait_for(lambda: "wait for the gateway" in site.worker.log, "the worker to wait")
    assert dm(3) not in site.home.entries()

    site.switch_release(V9)
    site.gateway.cli("doctor", "--fix", "--non-interactive")
    site.start()
    wait_for(lambda: site.telegram.replies("#t-waited", chat=3), "a reply from the new release")
    site.chat(2, "#t-later")
    seen = site.model.asked("#t-later")[0].text
    assert "#t-direct" in seen and "Backup failed" in seen
    assert tags(site, 1, "user") == ["#t-first", "#t-live", "#t-interrupted"]
    assert daemon.poll() is None and site.worker.stop() == 0


@pytest.mark.parametrize("release", [V8, pytest.param(V7, marks=thorough)])
def test_a_password_from_the_gateways_variables_and_pairing_by_approval(site, release):
    auth = {"mode": "password", "token": None}
    site.home.configure({"gateway": {"auth": auth}})
    if release != V7:
        site.home.configure({"gateway": {"nodes": {"pairing": {"autoApproveLocal": False}}}})
    (site.home.state / ".env").write_text("OPENCLAW_GATEWAY_PASSWORD=made-up-password\n")
    site.gateway.auth = {"password": "made-up-password"}
    site.start()
    site.worker.spool(message(1, "#t-paired"))

    for _device in range(0 if release == V7 else 2):
        done = site.worker.run("--run-once", code=75)
        command = re.search(r"`openclaw devices approve ([\w-]+)`", done.stdout + done.stderr)
        site.rpc.call("device.pair.approve", requestId=command[1])
    site.worker.run("--run-once")
    assert site.telegram.replies("#t-paired", chat=1)
