"""Plays the steps of one sequence, and after each compares the product with the model."""

import collections
import re
import shutil
import time

from harness.host import Host
from sequences import disk, promises
from sequences.calls import Call, job, parts, resolve
from sequences.cast import DAY, GRACE, GROUP, ROOM, home_key, keys_of, marks_in
from sequences.fault import Fault, require
from sequences.model import (
    Model,
    OpenMove,
    Place,
    Places,
    delivered,
    held_by,
    moved,
    session,
    without,
)
from sequences.stage import KILLED, Result, Stage
from sequences.steps import (
    JOBS,
    Clock,
    Command,
    Copy,
    Kill,
    Legacy,
    Message,
    Pair,
    Reimport,
    Send,
    Step,
)
from sequences.views import Views


class Player:
    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.model = Model(stage.setup.rule == "erase", stage.setup.text_rule)
        self.log: list[str] = []
        self.tally: collections.Counter[str] = collections.Counter()
        self.has_killed = False
        """A dry run does not finish what a killed command has left, so it may then differ."""
        self.views = Views(stage)
        for match in self.views.matches:
            for mark in marks_in(match["excerpt"]):
                author = int(re.findall(r"\d{7}", match["sender"])[0])
                self.model.add(mark, author, session(match["key"]), match["at"])
        stage.start_daemon()

    def play(self, step: Step) -> None:
        self.tally["steps"] += 1
        self.tick(1000)
        match step:
            case Clock():
                self.tick(step.by)
                self.log.append(f"(clock {step.by / DAY:+.2f} days)")
            case Send():
                self.send(step)
            case Command() | Legacy():
                self.run(self.prepare(step))
            case Kill():
                self.kill(step)
            case Pair():
                self.run_pair(self.prepare(step.first), self.prepare(step.second))
            case Copy():
                self.copy(step)
            case Reimport():
                self.reimport()

    def finish(self) -> None:
        """A pass ends all that has begun, and one after the grace all that has waited."""
        self.stage.stop_daemon()
        self.run(job("run"))
        self.run(job("reclaim"))
        require(self.views.is_settled, "operation-never-ends", self.views.operations)
        waiting, judged_at = {operation.id for operation in self.views.operations}, self.stage.now
        if waiting or self.model.has_text_rule:
            self.play(Clock(self.model.latest_time - self.stage.now + GRACE))
            self.run(job("run"))
            left = [operation for operation in self.views.operations if operation.id in waiting]
            require(not left, "grace-never-ends", left)
        if self.model.has_text_rule:
            promises.require_no_old_text(self.views, judged_at)
            self.run(job("reclaim"))
        disk.require_sound_databases(self.stage.state)
        self.tally["erased markers"] = len(self.model.gone)

    def tick(self, milliseconds: int) -> None:
        self.stage.tick(milliseconds)
        self.model.latest_time = max(self.model.latest_time, self.stage.now)

    def prepare(self, step: Command | Legacy) -> Call:
        if isinstance(step, Command):
            return resolve(step, self.views, self.model)
        if self.stage.write_legacy_files(step):
            key, at = home_key(step.person), self.stage.now - step.age_days * DAY
            self.log.append(f"(sessions.json: {key} has {step.marks}, {step.age_days} days old)")
            for mark in step.marks:
                self.model.add(mark, step.person, session(key), at)
        return job("import")

    def send(self, step: Send) -> None:
        spooled = []
        for message in step.messages:
            self.log.append(f"({message.mark} by {message.person}, {message.where})")
            if self.stage.host and step.deliver and message.where in ("dm", "room"):
                self.chat(self.stage.host, message)
                kind = "session"
            else:
                spooled.append(message.for_spool())
                kind = "set-aside" if message.where == "bad" else "spool"
            author = None if message.where == "hook" else message.person
            self.model.add(message.mark, author, Place(kind, message.key), self.stage.now)
        if spooled:
            self.stage.add_to_spool(spooled)
        if spooled and (step.deliver or self.stage.has_daemon):
            self.run(job("ingest"))
        elif self.stage.host:
            self.check(self.model.starts())

    def chat(self, host: Host, message: Message) -> None:
        asked = len(host.model.requests)
        host.telegram.say(message.person, message.text, GROUP if message.where == "room" else None)
        give_up_at = time.time() + 60
        while not host.telegram.replies(message.mark):
            require(time.time() < give_up_at, "no-answer", message)
            time.sleep(0.1)
        host.wait_until_idle(message.key)
        if message.key not in self.views.sessions:
            shown = marks_in([request.text for request in host.model.requests[asked:]])
            require(not shown & self.model.gone, "model-saw-erased-text", shown & self.model.gone)

    def erased(self, places: Places, call: Call, keys: set[str]) -> Places:
        if call.kind == "conversation":
            return without(places, call.erased)
        transcripts = self.views.loose_transcripts().values()
        shared = [marks for marks in transcripts if len({self.model.author[m] for m in marks}) > 1]
        return self.model.erased(places, keys, call.person, set().union(*shared))

    def after(self, places: Places, call: Call, result: Result) -> Places:
        """An erasure that has begun counts as made: whatever runs next finishes it."""
        if call.kind in ("run", "ingest") and result.code in (0, 3) and not self.stage.host:
            return delivered(places)
        if call.kind == "move" and result.code == 0:
            return moved(places, call.key, call.target)
        if call.erases and result.code in (0, 3):
            return self.erased(places, call, {row["key"] for row in result.out["sessions"]})
        return places

    def note(self, call: Call, result: Result, how: str = "") -> None:
        self.log.append(f"{call}{how}  -> {result.code} {result.err[:240]}")

    def outcomes(self, starts: list[Places], call: Call, result: Result) -> list[Places]:
        if call.kind == "orphans":
            for part in parts(call, result):
                starts = self.outcomes(starts, *part)
            return starts
        if call.kind == "conversation" and call.key and result.code in (0, 3):
            # What has reached the key since it was last seen may be in that conversation by now.
            unseen = [held_by(p, call.key) - set(self.views.sighting.places) for p in starts]
            starts = starts + [without(*pair) for pair in zip(starts, unseen, strict=True)]
        if call.kind != "move" or result.code in (0, 2):
            return [self.after(places, call, result) for places in starts]
        marks = frozenset().union(*(held_by(places, call.key) for places in starts))
        self.model.open_moves.append(OpenMove(call.key, call.target, marks))
        may_have_moved = result.code == KILLED or not self.stage.is_still
        return starts + [moved(p, call.key, call.target) for p in starts if may_have_moved]

    def run(self, call: Call) -> None:
        stage, before = self.stage, self.views
        is_calm = stage.is_still and not self.has_killed
        dry = stage.run(*call.args, "--dry-run") if is_calm else None
        started_at = time.time()
        result = stage.run(*call.args)
        stage.usual_seconds = time.time() - started_at
        self.note(call, result)
        if dry:
            promises.require_as_dry_run(call, dry, result)
        if call.kind in (*JOBS, "ingest", "import") and not stage.host:
            promises.require_job_ended_well(result)
        may_erase = self.model.has_erase_rule or self.model.has_text_rule
        if before.is_settled and not (stage.has_daemon and may_erase):
            for part in parts(call, result):
                promises.require_right_people(*part, self.model)
        if call.kind in ("orphans", "since") and result.out:
            self.tally[f"done by {call.kind}"] += sum(row["done"] for row in result.out["sessions"])
        self.check(self.outcomes(self.model.starts(), call, result), str(call))
        if result.code != 0:
            return
        if before.is_settled and not stage.has_daemon:
            promises.require_done(call, result, before, self.views)
        if (call.erases or call.kind == "reclaim") and self.views.is_settled:
            self.check_bytes(call.person if call.person and not result.out["left"] else None)

    def run_pair(self, first: Call, second: Call) -> None:
        self.tally["pairs"] += 1
        processes = [self.stage.start(call.args) for call in (first, second)]
        both = list(zip((first, second), map(self.stage.wait, processes), strict=True))
        for call, result in both:
            self.note(call, result, " &")
        starts, candidates = self.model.starts(), []
        for earlier, later in (both, both[::-1]):
            steps = parts(*earlier)
            for position in range(len(steps) + 1):
                places = starts
                for part in [*steps[:position], later, *steps[position:]]:
                    places = self.outcomes(places, *part)
                candidates += places
        self.check(candidates, f"{first} {second}")

    def kill(self, step: Kill) -> None:
        call, stage = self.prepare(step.victim), self.stage
        if call.kind == "orphans" and not (stage.is_still and self.views.is_settled):
            # No dry run tells which moves it will make.
            return self.run(call)
        is_planned = call.erases or call.kind == "orphans"
        dry = stage.run(*call.args, "--dry-run") if is_planned else Result(0, None, "")
        process = stage.start(call.args, step.at if isinstance(step.at, int) else None)
        if isinstance(step.at, float):
            time.sleep(step.at * stage.usual_seconds)
            process.kill()
        result = stage.wait(process)
        self.note(call, result, f"  [kill at {step.at}]")
        starts = self.model.starts()
        candidates = self.outcomes(starts, call, result)
        if result.code != KILLED:
            return self.check(candidates, str(call))
        self.tally["kills"] += 1
        self.has_killed = True
        if call.erases:
            planned = {row["key"] for row in dry.out["sessions"]} if dry.out else set()
            candidates = self.after_killed_erasure(starts, call, planned)
        elif call.kind == "orphans":
            candidates = starts
            for planned_move, _ in parts(call, dry):
                candidates = self.outcomes(candidates, planned_move, result)
        self.check(candidates, str(call), thoroughly=True)
        disk.require_sound_databases(stage.state)
        if step.run_again or call.kind == "import":
            self.run(call)
            is_stuck = call.args[0] == "move" and self.views.sighting.is_moving and not stage.host
            require(not is_stuck, "move-not-finished", self.log[-1])

    def after_killed_erasure(
        self, starts: list[Places], call: Call, plan: set[str]
    ) -> list[Places]:
        known = {operation.id for operation in self.views.operations}
        begun = [
            operation
            for operation in self.stage.operations()
            if operation.kind == "erase" and operation.has_begun and operation.id not in known
        ]

        def keys_in(places: Places) -> set[str]:
            if not call.person:
                return {call.key}
            if not self.model.open_moves:
                return plan
            # The dry run saw the move half made.
            ends = {key for move in self.model.open_moves for key in (move.source, move.target)}
            authors = {key: {self.model.author[m] for m in held_by(places, key)} for key in ends}
            is_room = ROOM.split(":", 2)[2]
            return plan - ends | {
                k for k in ends if authors[k] == {call.person} and is_room not in k
            }

        goals = [self.erased(places, call, keys_in(places)) for places in starts]
        # With none open, it had either not begun or had ended.
        return goals if begun else starts + goals

    def copy(self, step: Copy) -> None:
        target, model, person = self.stage.root / "copy", self.model, step.person
        options = ["--person", f"telegram:{person}", *["--format", "markdown"] * step.markdown]
        result = self.stage.run("export", str(target), *options)
        self.log.append(f"export DIR {' '.join(options)}  -> {result.code}")
        copied = marks_in([file.read_text() for file in target.rglob("*") if file.is_file()])
        shutil.rmtree(target, ignore_errors=True)
        # The readable copy has only what names them as its sender.
        authors = (person,) if step.markdown else (person, None)
        others = {mark for mark in copied if model.author[mark] not in authors}
        require(not others, "export-leak", others)
        is_whole = not (result.out and result.out["shared"])
        if is_whole and self.views.is_settled and not self.stage.has_daemon:
            own = [key for key in keys_of(person) if model.authors(key) == {person}]
            held = {mark for key in own for mark in held_by(model.places, key)}
            missing = {mark for mark in held if model.author[mark] in authors} - copied
            require(not missing, "export-misses", missing)

    def reimport(self) -> None:
        if self.has_killed:
            return
        stage, target = self.stage, self.stage.root / "exported"
        stage.stop_daemon()
        self.run(job("run"))
        require(stage.run("export", str(target)).code == 0, "export-fails")
        target.mkdir(exist_ok=True)
        shutil.rmtree(stage.state)
        target.rename(stage.state)
        stage.configure()
        self.log.append("(export DIR, and go on in DIR)")
        self.model.places = {
            mark: frozenset(place for place in where if place.kind != "set-aside")
            for mark, where in self.model.places.items()
        }
        self.run(job("import"))
        stage.start_daemon()

    def check(self, candidates: list[Places], touched: str = "", thoroughly: bool = False) -> None:
        """Beside a daemon or a gateway the views are of different moments, so it looks again."""
        stage = self.stage
        for tries_left in reversed(range(1 if stage.is_still else 5)):
            try:
                views = Views(stage, self.views, touched)
                places = self.model.choose(candidates, views.sighting, stage.has_daemon)
                if not stage.has_daemon and (thoroughly or len(self.log) % 4 == 0):
                    views.check_export_and_status()
                break
            except Fault:
                if not tries_left:
                    raise
                time.sleep(0.4)
        named = {place.name for where in places.values() for place in where}
        claimed = {key for operation in views.operations for key in operation.keys}
        self.model.go_on_from(
            places, views.sighting, named - set(views.sessions) | claimed, stage.now
        )
        self.views = views

    def check_bytes(self, person: int | None) -> None:
        self.tally["byte scans"] += 1
        disk.require_no_marks(self.stage.state, self.model.gone)
        named = {place.name for where in self.model.places.values() for place in where}
        if person and not any(str(person) in key for key in [*named, *self.views.sessions]):
            disk.require_no_id(self.stage.state, person)
