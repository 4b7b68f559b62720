"""The steps of a sequence, and the sequence that a seed stands for."""

import itertools
import random
from dataclasses import dataclass

from sequences.cast import (
    DAY,
    GROUP,
    HOOK,
    HOUR,
    ORPHAN_AFTER,
    PEOPLE,
    ROOM,
    home_key,
    keys_of,
    mark,
)

Pick = int | str
"""A key, or a number that picks among the keys which suit the step once it is played. So a step
still makes sense when those before it are left out."""


@dataclass(frozen=True)
class Setup:
    carry: int = 0
    rule: str | None = None
    """The action of a retention rule."""
    daemon: bool = False
    text_rule: bool = False


@dataclass(frozen=True)
class Message:
    mark: str
    person: int
    where: str
    """`dm`, `room`, `hook`, or `bad` for a DM that is to be set aside."""

    @property
    def key(self) -> str:
        return {"room": ROOM, "hook": HOOK}.get(self.where, home_key(self.person))

    @property
    def text(self) -> str:
        return f"hello #t-{self.mark}"

    def for_spool(self) -> dict[str, object]:
        if self.where == "hook":
            return {"kind": "hook", "hookId": "h1", "agentId": "main", "text": self.text}
        kind, chat = ("group", GROUP) if self.where == "room" else ("direct", self.person)
        return {
            "channel": "telegram",
            "peer": {"kind": kind, "id": chat},
            "sender": {"id": self.person},
            "text": self.text,
            **({"timestamp": "1999-01-01T00:00:00Z"} if self.where == "bad" else {}),
        }


@dataclass(frozen=True)
class Send:
    messages: tuple[Message, ...]
    deliver: bool


@dataclass(frozen=True)
class Command:
    """One run of the program. Each kind reads only the fields that it needs."""

    kind: str
    key: Pick = 0
    target: Pick = 0
    """Of a move; the conversation of `resume` or `conversation`; the options of `since`."""
    join: bool = False
    person: int = PEOPLE[0]
    carry: int = 0


@dataclass(frozen=True)
class Legacy:
    """Writes a `sessions.json` with two conversations of one person, and imports it."""

    person: int
    marks: tuple[str, str]
    age_days: int


@dataclass(frozen=True)
class Kill:
    victim: Command | Legacy
    at: int | float
    """At the Nth crash point of any name, or after this share of the time that a command takes."""
    run_again: bool


@dataclass(frozen=True)
class Pair:
    first: Command
    second: Command


@dataclass(frozen=True)
class Clock:
    by: int


@dataclass(frozen=True)
class Copy:
    """`export --person`."""

    person: int
    markdown: bool = False


@dataclass(frozen=True)
class Reimport:
    """Exports everything, and goes on in the export."""


Step = Send | Command | Legacy | Kill | Pair | Clock | Copy | Reimport

ON_A_KEY = ("reset", "archive", "delete", "restore", "resume", "move", "erase")
JOBS = ("run", "reclaim", "cleanup")
COMMANDS = (*ON_A_KEY, "person", "conversation", "orphans", "since", *JOBS)
NOT_LIVE = ("legacy", "reimport", "clock")
WEIGHTS = {
    "send": 22,
    "run": 12,
    "reset": 6,
    "archive": 3,
    "delete": 7,
    "restore": 7,
    "resume": 7,
    "move": 10,
    "erase": 3,
    "person": 3,
    "conversation": 5,
    "orphans": 3,
    "since": 5,
    "copy": 4,
    "legacy": 3,
    "reimport": 1,
    "reclaim": 2,
    "cleanup": 2,
    "clock": 6,
    "kill": 8,
    "pair": 6,
}


class Generator:
    def __init__(self, seed: int, is_live: bool) -> None:
        self.random = random.Random(seed)
        self.people = self.random.sample(PEOPLE, self.random.choice([2, 2, 3, 4]))
        self.marks = map(mark, itertools.count(1))
        self.is_live = is_live

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def kind(self, *kinds: str) -> str:
        usable = [kind for kind in kinds if not (self.is_live and kind in NOT_LIVE)]
        return self.random.choices(usable, [WEIGHTS[kind] for kind in usable])[0]

    def key(self) -> str:
        person = self.random.choice(self.people)
        if self.chance(0.6):
            return home_key(person)
        return self.random.choice(keys_of(person) if self.chance(0.7) else [ROOM, HOOK])

    def pick(self, named_share: float) -> Pick:
        return self.key() if self.chance(named_share) else self.random.randrange(60)

    def send(self) -> Send:
        choose, places = self.random.choice, ["dm"] * 7 + ["room", "room", "hook", "bad"]
        messages = [
            Message(next(self.marks), choose(self.people), choose(places))
            for _ in range(choose([1, 1, 2, 3]))
        ]
        return Send(tuple(messages), deliver=self.chance(0.75))

    def command(self, kind: str) -> Command:
        target = self.pick(0.2 if kind == "move" else 0)
        join = isinstance(target, str) and self.chance(0.4)
        person, carry = self.random.choice(self.people), self.random.choice([0, 1, 3])
        return Command(kind, self.pick(0.1), target, join, person, carry)

    def stranding(self) -> list[Step]:
        """Leaves sessions under keys of another `dmScope`, until they count as orphans."""
        keys = [(home_key(person), self.random.choice(keys_of(person))) for person in self.people]
        moves: list[Step] = [Command("move", old, new) for old, new in keys if old != new]
        return [*moves, Clock(ORPHAN_AFTER)]

    def legacy(self) -> Legacy:
        marks = (next(self.marks), next(self.marks))
        return Legacy(self.random.choice(self.people), marks, self.random.choice([0, 0, 3, 50]))

    def kill(self) -> Kill:
        kind = self.kind(*COMMANDS, "legacy", "erase", "erase", "person", "person", "move")
        # Most commands have few points. The long tail reaches the last ones of those with many.
        point = 1 + int(self.random.expovariate(1 / (2 if kind in ON_A_KEY[:5] else 4)))
        at = point if self.chance(0.75) else round(self.random.uniform(0.2, 1.0), 2)
        return Kill(self.legacy() if kind == "legacy" else self.command(kind), at, self.chance(0.4))

    def step(self) -> Step:
        match kind := self.kind(*WEIGHTS):
            case "send":
                return self.send()
            case "legacy":
                return self.legacy()
            case "kill":
                return self.kill()
            case "pair":
                return Pair(self.command(self.kind(*COMMANDS)), self.command(self.kind(*COMMANDS)))
            case "clock":
                days = [days * DAY for days in (1, 1, 3, 25, 45, 100)]
                return Clock(self.random.choice([HOUR, -HOUR, *days]))
            case "copy":
                return Copy(self.random.choice(self.people), markdown=self.chance(0.5))
            case "reimport":
                return Reimport()
            case _:
                return self.command(kind)


def generate(seed: int, length: int, is_live: bool = False) -> tuple[Setup, list[Step]]:
    generator = Generator(seed, is_live)
    rule = None if is_live else generator.random.choice([None, "delete", "erase", "erase"])
    carry, daemon = generator.random.choice([0, 3]), generator.chance(0.15)
    setup = Setup(carry, rule, daemon, text_rule=not is_live and generator.chance(0.4))
    steps: list[Step] = [generator.send(), generator.send()]
    for _ in range(length):
        step = generator.step()
        command = step.victim if isinstance(step, Kill) else step
        if isinstance(command, Command) and command.kind == "orphans" and not is_live:
            steps += generator.stranding()
        steps.append(step)
    return setup, steps
