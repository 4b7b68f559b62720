"""What the commands that only read show of the state directory. They must agree with each other."""

import collections
import contextlib
import json
import shutil
from typing import Any

from sequences.cast import marks_in
from sequences.fault import require
from sequences.model import Place, Places, Sighting, held_by, session
from sequences.stage import Stage

Conversation = dict[str, Any]


def said_in(conversations: list[Conversation]) -> set[str]:
    events = [event for conversation in conversations for event in conversation["events"]]
    return marks_in([event for event in events if event.get("type") == "message"])


def written_in(conversations: list[Conversation]) -> set[str]:
    """Without what a reset has carried over."""
    messages = [event.get("message", {}) for c in conversations for event in c["events"]]
    return marks_in([message for message in messages if message.get("role") == "user"])


def place_of(key: str | None, agent: str) -> Place:
    return session(key) if key else Place("loose", agent)


class Views:
    """Only the keys that `touched` names, or that look changed since `earlier`, are read again."""

    def __init__(self, stage: Stage, earlier: "Views | None" = None, touched: str = "") -> None:
        self.stage = stage
        # First: an operation that had ended by now must have left nothing for the other views.
        self.operations = stage.operations()
        in_spool = self._read_spool()
        found = stage.run("search", "zq")
        require(found.code == 0, "search-fails", found.err, found.out and found.out["errors"])
        self.matches = [match for match in found.out["matches"] if match["role"] == "user"]
        begun = {operation.kind for operation in self.operations if operation.has_begun}
        self.sighting = Sighting(self._places(), in_spool, "erase" in begun, "move" in begun)

        listed = stage.run("sessions", "--all-agents", "--limit", "all")
        require(listed.code == 0, "sessions-fails", listed.err)
        self.sessions: dict[str, Any] = {row["key"]: row for row in listed.out["sessions"]}
        self.conversations: dict[str, list[Conversation]] = {}
        for key in {*self.sessions, *(match["key"] for match in self.matches if match["key"])}:
            if earlier and key not in touched and earlier._outline(key) == self._outline(key):
                self.conversations[key] = earlier.conversations[key]
            else:
                self.conversations[key] = self._read_transcript(key)

    @property
    def is_settled(self) -> bool:
        return not self.sighting.is_erasing and not self.sighting.is_moving

    def current(self, key: str) -> set[str]:
        return said_in([c for c in self.conversations.get(key, []) if c["state"] == "current"])

    def written_in_current(self, key: str) -> set[str]:
        return written_in([c for c in self.conversations.get(key, []) if c["state"] == "current"])

    def earlier_conversations(self, key: str) -> list[Conversation]:
        return [c for c in self.conversations.get(key, []) if c["state"] != "current"]

    def loose_transcripts(self) -> dict[str, set[str]]:
        """The markers of each, by its id."""
        by_id: dict[str, set[str]] = collections.defaultdict(set)
        for match in self.matches:
            if not match["key"]:
                by_id[match["sessionId"]] |= marks_in(match["excerpt"])
        return dict(by_id)

    def _outline(self, key: str) -> object:
        matches = [match for match in self.matches if match["key"] == key]
        return self.sessions.get(key, {}).get("sessionId"), matches

    def _read_spool(self) -> set[str]:
        marks: set[str] = set()
        for folder in ("new", "taken", "failed"):
            for file in (self.stage.spool / folder).glob("*"):
                with contextlib.suppress(FileNotFoundError, IsADirectoryError):
                    marks |= marks_in(file.read_text())
        return marks

    def _places(self) -> Places:
        times = collections.Counter(
            (mark, place_of(match["key"], match["agentId"]))
            for match in self.matches
            for mark in marks_in(match["excerpt"])
        )
        twice = [found for found, count in times.items() if count > 1]
        is_importing = any(self.stage.state.glob("agents/*/sessions/sessions.json"))
        require(not twice or is_importing, "search-twice", twice)
        return {mark: frozenset(p for m, p in times if m == mark) for mark, _ in times}

    def _read_transcript(self, key: str) -> list[Conversation]:
        read = self.stage.run("transcript", key)
        require(read.code == 0, "transcript-fails", key, read.code, read.err)
        conversations: list[Conversation] = read.out["conversations"] if read.out else []
        said, searched = said_in(conversations), held_by(self.sighting.places, key)
        require(said == searched, "transcript-vs-search", key, said, searched)
        require(marks_in(conversations) <= said, "note-has-foreign-text", key)
        current = [c for c in conversations if c["state"] == "current"]
        require(len(current) <= (key in self.sessions), "two-current", key)
        return conversations

    def check_export_and_status(self) -> None:
        target = self.stage.root / "all"
        export = self.stage.run("export", str(target))
        exported = collections.defaultdict(set)
        for index in target.glob("agents/*/transcripts.json"):
            for item in json.loads(index.read_text()):
                for mark in marks_in((index.parent / "sessions" / item["file"]).read_text()):
                    exported[mark].add(place_of(item["key"], index.parent.name))
        shutil.rmtree(target, ignore_errors=True)
        require(export.code == 0, "export-fails", export.err, export.out and export.out["errors"])
        searched = self.sighting.places
        differing = [m for m in {*exported, *searched} if exported.get(m) != searched.get(m)]
        require(not differing, "export-vs-search", differing)

        status = self.stage.run("status")
        require(status.out, "status-fails", status.err)
        counted = sum(kind["active"] + kind["archived"] for kind in status.out["kinds"].values())
        require(counted == len(self.sessions), "status-vs-sessions", status.out["kinds"])
        for name, count in status.out["transcripts"].items():
            in_export = sum(store["transcripts"][name] for store in export.out["stores"])
            require(count == in_export, "status-vs-export", name, count, in_export)
