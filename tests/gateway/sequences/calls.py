"""Turns a step's picks into a command line, by what the state directory holds at that moment."""

from dataclasses import dataclass, field

from sequences.cast import HOOK, PEOPLE, home_key, keys_of
from sequences.model import Model
from sequences.stage import Result
from sequences.steps import ON_A_KEY, Command
from sequences.views import Views, said_in, written_in

WITHOUT_KEY = {
    "run": ["--run-once"],
    "ingest": ["--run-once", "--job", "spool-ingest"],
    "reclaim": ["--run-once", "--job", "reclaim"],
    "cleanup": ["cleanup", "--all-agents"],
    "import": ["import"],
    "orphans": ["move", "--orphaned", "--yes"],
}
SINCE_OPTIONS = [
    ["1h"],
    ["2d"],
    ["500d"],
    ["500d", "--job", "retention"],
    ["500d", "--kind", "direct"],
]


@dataclass(frozen=True)
class Call:
    kind: str
    args: list[str]
    key: str = ""
    target: str = ""
    person: int | None = None
    resumed: set[str] = field(default_factory=set)
    """The markers of the conversation that is to be current afterwards."""
    erased: set[str] = field(default_factory=set)
    """The markers of the one conversation that is to be erased."""
    carry: int = 0

    @property
    def erases(self) -> bool:
        return self.kind in ("erase", "person", "conversation")

    def __str__(self) -> str:
        return " ".join(self.args)


def job(kind: str) -> Call:
    return Call(kind, WITHOUT_KEY[kind])


def move(key: str, target: str, join: bool = False) -> Call:
    return Call("move", ["move", key, target, *["--join"] * join], key, target)


def parts(call: Call, result: Result) -> list[tuple[Call, Result]]:
    """`move --orphaned` is the moves that it reports, one after the other."""
    if call.kind != "orphans":
        return [(call, result)]
    rows = result.out["sessions"] if result.out else []
    return [(move(r["from"], r["key"]), Result(0 if r["done"] else 1, r, "")) for r in rows]


def erase_conversation(pick: int, views: Views) -> Call:
    """Its key is named only if it is that key's current conversation."""
    known = [
        (c["id"], key if c["state"] == "current" else "", written_in([c]))
        for key, conversations in sorted(views.conversations.items())
        for c in conversations
    ]
    known += [(name, "", marks) for name, marks in sorted(views.loose_transcripts().items())]
    with_text = [conversation for conversation in known if conversation[2]] or [("none", "", set())]
    name, key, marks = with_text[pick % len(with_text)]
    return Call("conversation", ["erase", name, "--yes"], key, erased=marks)


def suits(kind: str, key: str, views: Views) -> bool:
    listed = views.sessions.get(key)
    match kind:
        case "restore":
            return not listed or bool(listed["archivedAt"]) or not views.current(key)
        case "resume":
            return bool(listed and views.earlier_conversations(key))
        case "erase" | "move":
            return True
        case _:
            return bool(listed)


def likely_targets(key: str, model: Model) -> list[str]:
    if ":direct:" in key:
        person = min(model.authors(key), default=PEOPLE[0])
        targets = [*keys_of(person), home_key(person), home_key(person)]
    else:
        rest = key.split(":", 2)[2]
        targets = [f"agent:main:{rest}", f"agent:ops:{rest}", "agent:main:hook:h2"]
    return [target for target in targets if target != key]


def resolve(command: Command, views: Views, model: Model) -> Call:
    kind, key, target = command.kind, command.key, command.target
    if kind == "person":
        args = ["erase", "--person", f"telegram:{command.person}", "--yes"]
        return Call(kind, args, person=command.person)
    if kind == "conversation":
        return erase_conversation(int(target), views)
    if kind == "since":
        options = SINCE_OPTIONS[int(target) % len(SINCE_OPTIONS)]
        return Call(kind, ["restore", "--since", *options, "--yes"])
    if kind not in ON_A_KEY:
        return job(kind)
    if isinstance(key, int):
        keys = sorted(known for known in views.conversations if suits(kind, known, views)) or [HOOK]
        key = keys[key % len(keys)]
    if kind == "move":
        if isinstance(target, int):
            targets = likely_targets(key, model)
            target = targets[target % len(targets)]
        return move(key, target, command.join)
    if kind == "resume":
        earlier = views.earlier_conversations(key) or [{"id": "none", "events": []}]
        chosen = earlier[int(target) % len(earlier)]
        args = ["restore", key, "--conversation", chosen["id"]]
        return Call(kind, args, key, resumed=said_in([chosen]))
    if kind == "reset" and command.carry:
        return Call(kind, [kind, key, "--carry", str(command.carry)], key, carry=command.carry)
    return Call(kind, [kind, key, *["--yes"] * (kind == "erase")], key)
