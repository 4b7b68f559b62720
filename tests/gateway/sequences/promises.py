"""What each command promises, beyond where the markers are."""

from typing import Any

from sequences.calls import Call
from sequences.cast import DAY, RULE_AGE_DAYS, marks_in
from sequences.fault import require
from sequences.model import Model, held_by
from sequences.stage import Result
from sequences.views import Views, written_in


def require_as_dry_run(call: Call, dry: Result, real: Result) -> None:
    def counts(out: Any) -> object:
        # `reclaim` acts on what the jobs before it have really freed.
        return {job["job"]: job["counts"] for job in out["jobs"] if job["job"] != "reclaim"}

    if call.kind == "since" and dry.out:
        keys = [row["key"] for row in dry.out["sessions"]]
        if len(set(keys)) < len(keys):
            # It says that it can check only the latest change of each key.
            return
    require(dry.code == real.code, "dry-run-code", dry.code, dry.err, real.code, real.err)
    if dry.out and real.out and (call.key or call.erases or call.kind in ("orphans", "since")):
        is_same = dry.out | {"dryRun": False} == real.out | {"dryRun": False}
        require(is_same, "dry-run-output", dry.out, real.out)
    elif dry.out and real.out and call.kind in ("run", "ingest"):
        is_same = counts(dry.out) == counts(real.out)
        require(is_same, "dry-run-counts", counts(dry.out), counts(real.out))


def require_job_ended_well(result: Result) -> None:
    """Setting a message aside is the only excuse."""
    jobs = result.out.get("jobs", []) if result.out else []
    partial = [job["job"] for job in jobs if job["outcome"] == "partial"]
    is_excused = result.code == 3 and partial == ["spool-ingest"]
    require(result.code == 0 or is_excused, "job-fails", result.code, result.err, result.out)


def require_right_people(call: Call, result: Result, model: Model) -> None:
    """`model` is that from before the command."""
    if call.kind == "move" and result.code == 0 and "--join" not in call.args:
        ours, theirs = model.authors(call.key), model.authors(call.target)
        if ":direct:" in call.target and ours != theirs:
            require(not (ours and theirs), "joined-without-join", ours, theirs)
            require(len(ours) <= 1, "shared-given-to-one", ours)
    elif call.kind == "person" and result.code in (0, 3):
        erased, left = ({row["key"] for row in result.out[part]} for part in ("sessions", "left"))
        for key in erased:
            require(model.authors(key) <= {call.person}, "erased-anothers", key)
        for key in model.keys() - erased - left:
            require(call.person not in model.authors(key), "person-missed", key)
    elif call.kind == "person" and result.code == 2:
        theirs_left = [m for m, at in model.places.items() if at and model.author[m] == call.person]
        require(not theirs_left, "person-unknown", theirs_left, result.err)
    elif call.kind == "erase" and result.code == 2:
        require(not held_by(model.places, call.key), "key-unknown", result.err)
    elif call.kind == "conversation" and result.code == 2:
        require(not call.erased, "conversation-unknown", result.err)


def require_done(call: Call, result: Result, before: Views, after: Views) -> None:
    listed, current = after.sessions.get(call.key), after.current(call.key)
    match call.kind:
        case "reset":
            require(not after.written_in_current(call.key), "not-done", current)
            said = before.written_in_current(call.key)
            is_carried = current <= said and bool(current) == bool(said and call.carry)
            is_counted = len(current) <= result.out["carried"] <= call.carry
            require(is_carried and is_counted, "wrong-carry", said, current, result.out)
        case "conversation":
            require(set(before.sessions) <= set(after.sessions), "key-erased", before.sessions)
            require(not current, "not-done", current)
        case "orphans":
            for row in result.out["sessions"]:
                require(row["from"] not in after.sessions, "not-done", row)
                if row["resumed"]:
                    wanted, arrived = before.current(row["from"]), after.current(row["key"])
                    require(arrived == wanted, "move-changed-current", wanted, arrived)
            findings = after.stage.run("health").out["findings"]
            require(not [f for f in findings if " move " in f["fix"]], "orphan-missed", findings)
        case "since":
            require_undone(result.out["sessions"], before, after)
        case "archive":
            require(listed and listed["archivedAt"], "not-done", listed)
        case "delete":
            require(not listed, "not-done", listed)
        case "restore" | "resume":
            require(listed and not listed["archivedAt"], "not-done", listed)
            require(call.kind == "restore" or current == call.resumed, "resumed-other", current)
        case "move":
            require(not listed, "not-done", listed)
            wanted = before.current(call.target if call.target in before.sessions else call.key)
            arrived = after.current(call.target)
            require(arrived == wanted, "move-changed-current", wanted, arrived)


def require_undone(changes: list[Any], before: Views, after: Views) -> None:
    for change in changes:
        listed = after.sessions.get(change["key"])
        require(listed, "not-done", change)
        is_archived = listed and listed["archivedAt"]
        require(change["undoes"] != "archive" or not is_archived, "not-done", change)
    named = {change["key"] for change in changes}
    for key in before.sessions:
        said, now = before.written_in_current(key), after.written_in_current(key)
        require(said == now or (key in named and not said), "undo-changed-current", key, said, now)


def require_no_old_text(views: Views, judged_at: int) -> None:
    """Of the conversations that a text rule has found due at `judged_at`, with a day to spare."""
    times = {mark: match["at"] for match in views.matches for mark in marks_in(match["excerpt"])}
    stored = [written_in([c]) for of_key in views.conversations.values() for c in of_key]
    for marks in filter(None, [*stored, *views.loose_transcripts().values()]):
        age = judged_at - max(times[mark] for mark in marks)
        require(age <= (RULE_AGE_DAYS + 1) * DAY, "old-text-stays", marks)
