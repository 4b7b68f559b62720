"""The worker while its gateway starts, stops, crashes or is upgraded, and other ways to log in."""

import re
import signal
import time

import pytest

from harness.chats import dm, message
from harness.host import PLUGIN
from harness.releases import RELEASES, V7, V8, V9
from harness.waiting import wait_for

thorough = pytest.mark.thorough


def tags(host, chat, role):
    texts = [text for own, text in host.home.messages(dm(chat)) if own == role]
    return re.findall(r"#t-[\w-]+", " ".join(texts))


@pytest.fixture
def host(new_host, release):
    return new_host(release, telegram=True)


@pytest.mark.long
@pytest.mark.parametrize("release", RELEASES)
def test_spooled_messages_survive_crashes_of_both_sides(host, release, request):
    """100 messages over 10 sessions; in the short pass, 20 over 4."""
    in_full = request.config.getoption("--thorough")
    chats, each = (range(1, 11), 10) if in_full else (range(1, 5), 5)
    expected = {chat: [f"#t-{chat}-{n}" for n in range(each)] for chat in chats}
    if release != V7:
        # An owner's messages go by the gateway's own call, and the others' through the plugin.
        host.add_plugin("sessionwarden", PLUGIN)
        owners = [f"telegram:{chat}" for chat in chats if chat % 2]
        host.home.configure({"commands": {"ownerAllowFrom": owners}})
    host.start()
    for n in range(each):
        # The gateway dies in the held turns: those with the model, and those queued behind them.
        # Killed just after a reply has gone out, it may by itself send that reply again.
        hold = " HOLD" if n == each // 2 else ""
        # Half have an id, and half are known only by their place in a file.
        fields = {"id": n} if n % 2 else {}
        host.worker.spool(*(message(c, expected[c][n] + hold, **fields) for c in chats))

    def is_held_up():
        before = len(host.model.requests), len(host.telegram.sent)
        time.sleep(3)
        return host.model.asked("HOLD") and before == (
            len(host.model.requests),
            len(host.telegram.sent),
        )

    host.worker.run_until_crash(f"after-live-send:{len(chats) + 1}")
    host.worker.run_until_crash("before-live-receipt:2")
    host.worker.start()
    wait_for(is_held_up, "the held turns", 240)
    host.gateway.kill()
    host.model.stop_holding()
    host.start()
    wait_for(lambda: len(host.telegram.sent) >= 0.7 * each * len(chats), "most replies", 240)
    host.worker.kill()
    host.worker.start()
    wait_for(lambda: not host.worker.spooled(), "an empty spool", 300)
    wait_for(lambda: not any(r.get("hasActiveRun") for r in host.rpc.sessions().values()), "rest")

    assert not host.worker.spooled("failed")
    for chat in chats:
        assert tags(host, chat, "user") == expected[chat]
        answered = tags(host, chat, "assistant")
        # The gateway resumes the turn that its crash interrupted, under a prompt of its own.
        assert answered == [tag for tag in expected[chat] if tag in answered]
        assert len(answered) >= each - 1
        assert all(len(host.telegram.replies(tag)) <= 1 for tag in expected[chat])


@pytest.mark.long
@pytest.mark.parametrize("release", [V8])
def test_one_daemon_follows_a_gateway_through_start_stop_crash_and_upgrade(host):
    def is_stored(tag):
        return not host.worker.spooled() and tag in tags(host, 1, "user")

    host.worker.configure(
        {"rules": "2026.8", "gateway": {"grace": 0}, "spool": {"offline": "store"}}
    )
    host.start()
    host.chat(1, "#t-first")
    daemon = host.worker.start()
    host.worker.spool(message(1, "#t-live"))
    wait_for(lambda: is_stored("#t-live"), "a live delivery")

    # Crashed in mid-turn: the message is in the transcript, and is not stored a second time.
    host.worker.spool(message(1, "HOLD #t-interrupted"))
    wait_for(lambda: host.model.asked("#t-interrupted"), "the turn")
    host.gateway.kill()
    notice = {"kind": "system", "event": "exec", "sessionKey": dm(2), "text": "Backup failed"}
    host.worker.spool(message(2, "#t-direct"), notice)
    wait_for(lambda: not host.worker.spooled(), "a direct delivery")
    assert tags(host, 2, "user") == ["#t-direct"] and not host.model.asked("#t-direct")

    reloads = host.worker.log.count("has changed")
    host.worker.configure({"gateway": {"grace": 0}})
    daemon.send_signal(signal.SIGHUP)
    wait_for(lambda: host.worker.log.count("has changed") > reloads, "the new config")
    host.worker.spool(message(3, "#t-waited"))
    wait_for(lambda: "wait for the gateway" in host.worker.log, "the worker to wait")
    assert dm(3) not in host.home.entries()

    host.switch_release(V9)
    host.gateway.cli("doctor", "--fix", "--non-interactive")
    host.start()
    wait_for(lambda: host.telegram.replies("#t-waited", chat=3), "a reply from the new release")
    host.chat(2, "#t-later")
    seen = host.model.asked("#t-later")[0].text
    assert "#t-direct" in seen and "Backup failed" in seen
    assert tags(host, 1, "user") == ["#t-first", "#t-live", "#t-interrupted"]
    assert daemon.poll() is None and host.worker.stop() == 0


@pytest.mark.parametrize("release", [V8, pytest.param(V7, marks=thorough)])
def test_a_password_from_the_gateways_variables_and_pairing_by_approval(host, release):
    auth = {"mode": "password", "token": None}
    host.home.configure({"gateway": {"auth": auth}})
    if release != V7:
        host.home.configure({"gateway": {"nodes": {"pairing": {"autoApproveLocal": False}}}})
    (host.home.state / ".env").write_text("OPENCLAW_GATEWAY_PASSWORD=made-up-password\n")
    host.gateway.auth = {"password": "made-up-password"}
    host.start()
    host.worker.spool(message(1, "#t-paired"))

    for _device in range(0 if release == V7 else 2):
        done = host.worker.run("--run-once", code=75)
        command = re.search(r"`openclaw devices approve ([\w-]+)`", done.stdout + done.stderr)
        host.rpc.call("device.pair.approve", requestId=command[1])
    host.worker.run("--run-once")
    assert host.telegram.replies("#t-paired", chat=1)
