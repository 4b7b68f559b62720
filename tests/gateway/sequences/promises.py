"""What each command promises, beyond where the markers are."""

from typing import Any

from sequences.calls import Call
from sequences.fault import require
from sequences.model import Model, held_by
from sequences.stage import Result
from sequences.views import Views


def require_as_dry_run(call: Call, dry: Result, real: Result) -> None:
    def counts(out: Any) -> object:
        # `reclaim` acts on what the jobs before it have really freed.
        return {job["job"]: job["counts"] for job in out["jobs"] if job["job"] != "reclaim"}

    require(dry.code == real.code, "dry-run-code", dry.code, dry.err, real.code, real.err)
    if dry.out and real.out and (call.key or call.person):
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


def require_done(call: Call, before: Views, after: Views) -> None:
    listed, current = after.sessions.get(call.key), after.current(call.key)
    match call.kind:
        case "reset":
            require(not current, "not-done", current)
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
