"""The benchmark's generated inputs. Each is a scratch home with a state directory in it."""

import contextlib
import hashlib
import json
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from make_legacy_state import prose
from measure import Cost, measure

from harness import releases

STATE = ".openclaw"
STORE = f"{STATE}/agents/main/agent/openclaw-agent.sqlite"
SPOOL = f"{STATE}/sessionwarden/spool"
SESSIONS = f"{STATE}/agents/main/sessions"
# Enough that the cap takes no part in an ingest.
UNCAPPED = {"session": {"dmScope": "per-channel-peer", "maintenance": {"maxEntries": 100_000}}}
PEERS = 500
GATEWAY_IMPORT = ("doctor", "--session-sqlite", "import", "--session-sqlite-all-agents")


def worker_env(home: Path) -> dict[str, str]:
    return {"HOME": str(home), "TZ": "UTC"}


def ours(home: Path, *args: str, codes: Sequence[int] = (0,)) -> Cost:
    return measure([os.environ["SESSIONWARDEN_BIN"], *args], worker_env(home), codes)


def theirs(home: Path, *args: str) -> Cost:
    return measure(releases.command(releases.V9, *args), releases.environment(releases.V9, home))


def fresh(home: Path, like: Path | None = None) -> Path:
    """The old one is only moved: just after a mass removal, ext4 is slow to create files."""
    if home.exists():
        home.rename(tempfile.mkdtemp(dir=home.parent))
    if like:
        subprocess.run(["cp", "-a", like, home], check=True)
    else:
        home.mkdir()
    return home


def legacy(home: Path, sessions: int, events: int, agents: int = 1) -> Path:
    sizes = [f"--sessions={sessions}", f"--events={events}", f"--agents={agents}"]
    generator = Path(__file__).with_name("make_legacy_state.py")
    subprocess.run([sys.executable, generator, fresh(home) / STATE, *sizes], check=True)
    return home


def with_large_transcript(home: Path, size: int) -> Path:
    """Adds a session of `size` bytes to a legacy home."""
    index_file, rng = home / SESSIONS / "sessions.json", random.Random(1)
    index, at = json.loads(index_file.read_text()), "2026-01-01T00:00:00.000Z"
    index["agent:main:explicit:large"] = {"sessionId": "large", "updatedAt": 1_767_225_600_000}
    index_file.write_text(json.dumps(index))
    texts = [prose(rng, 40) for _ in range(100)]
    with index_file.with_name("large.jsonl").open("w") as file:
        header = {"type": "session", "version": 3, "id": "large", "timestamp": at, "cwd": "/w"}
        written, number = file.write(json.dumps(header) + "\n"), 0
        while written < size:
            link = {"id": f"e{number}", "parentId": f"e{number - 1}" if number else None}
            said = {"role": "user", "content": [{"type": "text", "text": rng.choice(texts)}]}
            event = {"type": "message", **link, "timestamp": at, "message": said}
            written, number = written + file.write(json.dumps(event) + "\n"), number + 1
    return home


def imported(home: Path) -> Path:
    """Turns a legacy home into one with starter stores."""
    ours(home, "import")
    return home


def message(number: int, rng: random.Random) -> str:
    peer = {"kind": "direct", "id": str(rng.randrange(PEERS))}
    fields = {"id": str(number), "channel": "telegram", "peer": peer, "text": prose(rng, 3)}
    return json.dumps(fields, ensure_ascii=False) + "\n"


def backlog(home: Path, files: int, messages_each: int) -> Path:
    folder, rng = fresh(home) / SPOOL / "new", random.Random(1)
    folder.mkdir(parents=True)
    (home / STATE / "openclaw.json").write_text(json.dumps(UNCAPPED))
    for file in range(files):
        numbers = range(file * messages_each, (file + 1) * messages_each)
        name = f"{file:07}.json{'l' if messages_each > 1 else ''}"
        (folder / name).write_text("".join(message(number, rng) for number in numbers))
    return home


def content_digest(store: Path) -> str:
    digest = hashlib.sha256()
    with contextlib.closing(sqlite3.connect(store)) as db:
        for query in (
            "SELECT session_key, entry_json FROM session_nodes ORDER BY 1",
            "SELECT session_id, seq, event_json FROM transcript_events ORDER BY 1, 2",
        ):
            for row in db.execute(query):
                digest.update(repr(row).encode())
    return digest.hexdigest()


def row_counts(store: Path) -> list[int]:
    tables = (
        "session_nodes",
        "session_windows",
        "transcript_events",
        "transcript_event_identities",
    )
    with contextlib.closing(sqlite3.connect(store)) as db:
        return [db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in tables]
