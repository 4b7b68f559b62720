"""`transcript`, `search`, `export` and `status` agree on a store that the real gateway has worked on."""

import collections
import contextlib
import json
import sqlite3
import time
from datetime import UTC, datetime

import pytest

from harness.model import TAG, text_of
from harness.releases import V9
from harness.rpc import RpcError
from harness.waiting import wait_for

TALK, GONE, COLD = (f"agent:main:explicit:{name}" for name in ("talk", "gone", "cold"))
THEN = int(time.time() - 5 * 86_400) * 1000


def import_an_old_session(host):
    stamp = {"timestamp": datetime.fromtimestamp(THEN / 1000, UTC).isoformat()}
    said = {"role": "user", "content": 'say "#t-frozen"\né', "timestamp": THEN}
    events = [
        {"type": "session", "version": 3, "id": "old", "cwd": str(host.home.path)},
        {"type": "message", "id": "0000000a", "parentId": None, "message": said},
    ]
    index = host.home.legacy_index()
    index.parent.mkdir(parents=True)
    index.with_name("old.jsonl").write_text("".join(json.dumps(e | stamp) + "\n" for e in events))
    index.write_text(json.dumps({COLD: {"sessionId": "old", "updatedAt": THEN}}))
    host.worker.run("import")


def move_it_to_cold_storage(host):
    with contextlib.closing(sqlite3.connect(host.home.store())) as store, store:
        sql = "UPDATE session_windows SET transcript_updated_at = ? WHERE session_id = 'old'"
        store.execute(sql, [THEN])

    def is_cold():
        # The gateway refuses this until its background work has started.
        with contextlib.suppress(RpcError):
            host.rpc.call("sessions.storage.run")
        time.sleep(1)
        return host.home.query("SELECT 1 FROM session_transcript_cold_archives")

    wait_for(is_cold, "cold storage", 30)


def messages(events):
    return [(e["message"]["role"], text_of(e["message"])) for e in events if "message" in e]


def tags(events):
    return [tag for role, text in messages(events) if role == "user" for tag in TAG.findall(text)]


def reset_rewind_and_delete(host):
    for key, name in (TALK, "talk"), (GONE, "gone"):
        host.rpc.turn(key, f"#t-{name}-before")
        host.rpc.call("sessions.reset", key=key)
        host.rpc.turn(key, f"#t-{name}-after")
    host.rpc.turn(TALK, "#t-regretted")
    host.wait_until_idle(TALK, GONE)
    (regretted,) = (e for e in host.home.events(TALK) if tags([e]) == ["#t-regretted"])
    host.rpc.call("sessions.rewind", sessionKey=TALK, entryId=regretted["id"])
    host.rpc.turn(TALK, "#t-instead")
    host.wait_until_idle(TALK)
    host.rpc.call("sessions.delete", key=GONE)


@pytest.mark.long
def test_resets_rewinds_deletions_and_cold_storage(new_host):
    cold_storage = {"coldStorage": {"enabled": True, "afterDays": 1}}
    host = new_host(V9, {"session": {"maintenance": cold_storage}})
    import_an_old_session(host)
    host.start()
    reset_rewind_and_delete(host)
    move_it_to_cold_storage(host)

    shown = {k: host.worker.json("transcript", k)["conversations"] for k in (TALK, GONE, COLD)}
    summary = {
        key: [(c["state"], c["location"], tags(c["events"]), tags(c["rewound"])) for c in found]
        for key, found in shown.items()
    }
    assert summary == {
        TALK: [
            ("earlier", "database", ["#t-talk-before"], []),
            ("current", "database", ["#t-talk-after", "#t-instead"], ["#t-regretted"]),
        ],
        GONE: [
            ("archive", "archive", ["#t-gone-before"], []),
            ("archive", "archive", ["#t-gone-after"], []),
        ],
        COLD: [("current", "cold-storage", ["#t-frozen"], [])],
    }
    spoken = [(role, text) for role, text in host.rpc.history(TALK) if role != "system"]
    assert messages(shown[TALK][-1]["events"]) == spoken

    matches = host.worker.json("search", "#T-")["matches"]
    assert [
        (m["key"], m["state"], m["location"], *TAG.findall(m["excerpt"]), m["rewound"])
        for m in matches
        if m["role"] == "user"
    ] == [
        (COLD, "current", "cold-storage", "#t-frozen", False),
        (GONE, "archive", "archive", "#t-gone-before", False),
        (GONE, "archive", "archive", "#t-gone-after", False),
        (TALK, "earlier", "database", "#t-talk-before", False),
        (TALK, "current", "database", "#t-talk-after", False),
        (TALK, "current", "database", "#t-regretted", True),
        (TALK, "current", "database", "#t-instead", False),
    ]
    (one,) = host.worker.json("transcript", matches[1]["conversation"])["conversations"]
    assert tags(one["events"]) == ["#t-gone-before"]

    (exported,) = host.worker.json("export", "out")["stores"]
    folder, in_export = host.home.path / "out/agents/main", collections.defaultdict(dict)
    for listed in json.loads((folder / "transcripts.json").read_text()):
        lines = (folder / "sessions" / listed["file"]).read_bytes().splitlines()
        in_export[listed["key"]] |= {e["id"]: e for e in map(json.loads, lines[1:])}
    assert in_export == {
        key: {
            e["id"]: e for c in found for e in c["events"] + c["rewound"] if e["type"] != "session"
        }
        for key, found in shown.items()
    }

    counts = {"current": 2, "earlier": 1, "archives": 1, "withoutKey": 0, "inColdStorage": 1}
    assert host.worker.json("status")["transcripts"] == exported["transcripts"] == counts
    sessions = host.home.legacy_index().parent
    cold_bytes = sum(f.stat().st_size for f in sessions.glob("cold/*"))
    assert host.worker.json("status")["space"]["files"]["coldStorage"] == cold_bytes

    rule = {"key": COLD, "olderThan": "1d", "action": "delete"}
    host.worker.configure({"retention": {"rules": [rule]}, "gateway": {"grace": "0s"}})
    host.worker.run("--run-once", "--job", "retention")
    assert COLD not in host.home.entries()

    host.gateway.stop()
    space = host.worker.json("status", "--agent", "main")["space"]
    files = [*sessions.rglob("*"), *host.home.store().parent.glob("openclaw-agent.sqlite*")]
    on_disk = sum(f.stat().st_size for f in files if f.is_file() and not f.name.endswith("-shm"))
    assert (
        space["totalBytes"] - space["files"].get("overhead", 0) == on_disk + space["journalBytes"]
    )

    host.worker.run("restore", COLD)
    (restored,) = host.worker.json("transcript", COLD)["conversations"]
    assert restored["events"] == shown[COLD][0]["events"]
