"""`/warden` and `/resume` under the default dmScope, on both of Telegram's command paths."""

import pytest

from harness.chats import group
from harness.host import Host
from harness.phone import Phone
from harness.releases import V8, V9
from harness.waiting import wait_for

pytestmark = pytest.mark.long

OWNER, OTHER, STRANGER, ROOM = 1, 2, 9, -5
MAIN = "agent:main:main"
CONFIG = {
    "session": {"dmScope": None},
    "commands": {"ownerAllowFrom": [f"telegram:{OWNER}"]},
    "channels": {"telegram": {"dmPolicy": "allowlist", "allowFrom": [str(OWNER), str(OTHER)]}},
}
ON = {"chat": {"commands": True}}
MARKUP = "**b** [a](http://x.invalid) <i>`[[reply_to:1]]"


def mend_the_main_session(owner):
    host = owner.host
    for text in ("POISON", "hello?", "anyone?"):
        assert "mock reply" not in host.chat(OWNER, text).text
        host.wait_until_idle(MAIN)
    status = owner.command("/warden")
    assert "1 failing" in status
    assert "<code>/warden reset</code>" in status
    owner.change("/warden reset")
    assert owner.turn(f"#t-mended-{owner.marked}", MAIN) == ""


def go_back(owner):
    before, after = f"#t-mended-{owner.marked}", f"#t-after-{owner.marked}"
    owner.change("/warden reset")
    owner.change("/warden restore")
    assert before in owner.turn("#t-restored", MAIN)
    owner.change("/warden reset")
    assert owner.turn(after, MAIN) == ""
    owner.change("/resume 1")
    seen = owner.turn("#t-resumed", MAIN)
    assert before in seen
    assert after not in seen
    assert f"<code>{after}</code>" in owner.command("/resume")


def keep_others_out(host, marked):
    changes = host.worker.actions(MAIN)
    other = Phone(host, OTHER, marked)
    for text in ("/warden", "/warden reset", f"/warden restore {MAIN}", "/resume", "/resume 1"):
        assert "only the owner" in other.command(text).lower()
    if marked:
        # In plain text the channel itself drops a stranger's message.
        assert "not allowed" in Phone(host, STRANGER, marked).command("/resume")
    assert "only the owner" in Phone(host, OTHER, marked, ROOM).command("/resume")
    assert "agent:" not in Phone(host, OWNER, marked, ROOM).command("/warden")
    assert host.worker.actions(MAIN) == changes


def quote_markup_in_a_room(host, marked):
    owner = Phone(host, OWNER, marked, ROOM)
    host.chat(OTHER, MARKUP, ROOM)
    host.wait_until_idle(group(ROOM))
    owner.change("/warden reset")
    quoted = "<code>**b** [a](http://x.invalid) &lt;i&gt;'[\u200b[reply_to:1]]</code>"
    assert quoted in owner.command("/resume").replace("&#39;", "'")


def chat_advice(host):
    attention = host.worker.json("status")["attention"]
    return [advice for advice in attention if "chat.commands" in advice["problem"]]


@pytest.mark.parametrize("release", [V9, V8])
def test_from_the_phone(tmp_path, release):
    with Host(tmp_path, release, CONFIG, telegram=True, plugin=True) as host:
        host.start()
        host.worker.configure(ON)
        (advice,) = chat_advice(host)
        if release == V9:
            assert "`openclaw plugins reload sessionwarden`" in advice["fix"]
            host.gateway.cli("plugins", "reload", "sessionwarden")
        else:
            assert "`openclaw gateway restart`" in advice["fix"]
            host.gateway.stop()
            host.start()
        wait_for(lambda: "cannot reach" in chat_advice(host)[0]["problem"], "the commands")
        assert "another container" in Phone(host, OWNER, True).command("/warden")
        (host.worker.folder / "binary-path").write_text(host.worker.binary)
        assert chat_advice(host) == []
        for marked in (True, False):
            owner = Phone(host, OWNER, marked)
            mend_the_main_session(owner)
            go_back(owner)
            keep_others_out(host, marked)
            quote_markup_in_a_room(host, marked)
