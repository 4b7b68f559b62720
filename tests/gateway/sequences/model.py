"""Who wrote each marker, and where it belongs. It runs no command, and reads no file."""

import itertools
from dataclasses import dataclass, field
from typing import NamedTuple

from sequences.cast import DAY, GRACE, RULE_AGE_DAYS, agent_of
from sequences.fault import Fault


class Place(NamedTuple):
    kind: str
    """`session`; `spool` or `set-aside` on the way to one; or `loose`, in a file with no key."""
    name: str
    """The key, or for a loose file its agent."""


Places = dict[str, frozenset[Place]]
"""By marker. One with no place is erased."""


def session(key: str) -> Place:
    return Place("session", key)


def held_by(places: Places, key: str) -> set[str]:
    return {mark for mark, where in places.items() if session(key) in where}


def on_arrival(where: frozenset[Place]) -> frozenset[Place]:
    return frozenset(session(place.name) if place.kind == "spool" else place for place in where)


def delivered(places: Places) -> Places:
    return {mark: on_arrival(where) for mark, where in places.items()}


def moved(places: Places, source: str, target: str) -> Places:
    merged = {session(source), Place("loose", agent_of(target))}
    return places | {
        mark: places[mark] - merged | {session(target)} for mark in held_by(places, source)
    }


def without(places: Places, marks: set[str]) -> Places:
    return places | {mark: frozenset[Place]() for mark in marks}


@dataclass(frozen=True)
class OpenMove:
    """A move that did not end well. Whatever runs next finishes it, or takes all of it back."""

    source: str
    target: str
    marks: frozenset[str]

    def ended_at(self, key: str, places: Places) -> Places:
        both = {session(self.source), session(self.target)}
        kept = [mark for mark in self.marks if places[mark] & both]
        return places | {mark: places[mark] - both | {session(key)} for mark in kept}

    def allows(self, mark: str, seen: frozenset[Place]) -> bool:
        on_the_way = {session(self.source), session(self.target)}
        is_near = all(place in on_the_way or place.kind == "loose" for place in seen)
        return mark in self.marks and bool(seen) and is_near


@dataclass(frozen=True)
class Sighting:
    """What the product shows at one moment."""

    places: Places
    in_spool: set[str]
    is_erasing: bool
    is_moving: bool


@dataclass
class Model:
    has_erase_rule: bool
    has_text_rule: bool
    places: Places = field(default_factory=dict)
    author: dict[str, int | None] = field(default_factory=dict)
    sent_at: dict[str, int] = field(default_factory=dict)
    gone: set[str] = field(default_factory=set)
    """Erased, by an erasure that has ended."""
    open_moves: list[OpenMove] = field(default_factory=list)
    deleted_at: dict[str, int] = field(default_factory=dict)
    """The keys that a rule may have deleted, each with the first time that this was seen."""
    old_at: dict[str, int] = field(default_factory=dict)
    """The markers that a text rule may have found due, each with the first time of that."""
    latest_time: int = 0

    def add(self, mark: str, author: int | None, place: Place, at: int) -> None:
        self.places[mark], self.author[mark], self.sent_at[mark] = frozenset([place]), author, at

    def authors(self, key: str) -> set[int]:
        return {author for mark in held_by(self.places, key) if (author := self.author[mark])}

    def keys(self) -> set[str]:
        return {p.name for where in self.places.values() for p in where if p.kind == "session"}

    def starts(self) -> list[Places]:
        """What the next command may find, once it has ended the open moves."""
        starts = []
        for ends in itertools.product(*[(move.source, move.target) for move in self.open_moves]):
            places = self.places
            for move, end in zip(self.open_moves, ends, strict=True):
                places = move.ended_at(end, places)
            starts.append(places)
        return starts

    def erased(
        self, places: Places, keys: set[str], person: int | None, spared: set[str]
    ) -> Places:
        """With a person, also what they wrote outside the sessions, but for the `spared` markers."""

        def goes(mark: str, place: Place) -> bool:
            is_theirs = person is not None and self.author[mark] == person and mark not in spared
            return place.name in keys or (place.kind != "session" and is_theirs)

        return {
            mark: frozenset(place for place in where if not goes(mark, place))
            for mark, where in places.items()
        }

    def _is_old(self, mark: str) -> bool:
        return self.latest_time - self.sent_at[mark] > (RULE_AGE_DAYS - 1) * DAY

    def _text_rule_may_erase(self, mark: str, place: Place, has_daemon: bool) -> bool:
        old_at = 0 if has_daemon else self.old_at.get(mark, self.latest_time)
        is_due = self._is_old(mark) and place.kind in ("session", "loose")
        return self.has_text_rule and is_due and self.latest_time - old_at >= GRACE

    def _rule_may_erase(self, mark: str, place: Place, has_daemon: bool) -> bool:
        if self._text_rule_may_erase(mark, place, has_daemon):
            return True
        # A daemon can delete a session just before the clock is set on, which nothing here sees.
        deleted_at = 0 if has_daemon else self.deleted_at.get(place.name, self.latest_time)
        had_grace = self.latest_time - deleted_at >= GRACE or place.kind == "loose"
        is_due = place.kind == "set-aside" or (self._is_old(mark) and place.kind != "spool")
        return self.has_erase_rule and had_grace and is_due

    def _judge(
        self, mark: str, wanted: frozenset[Place], sighting: Sighting, has_daemon: bool
    ) -> frozenset[Place]:
        """Where the marker belongs from now on."""
        seen = sighting.places.get(mark, frozenset())
        if not wanted:
            is_there = bool(seen) or mark in sighting.in_spool
            if is_there and (mark in self.gone or not sighting.is_erasing):
                raise Fault("erased-is-there", mark, set(seen) or "in the spool")
            return wanted
        is_waiting = all(place.kind in ("spool", "set-aside") for place in wanted)
        if is_waiting and not seen and mark in sighting.in_spool:
            return wanted
        if seen == on_arrival(wanted):
            return seen
        if sighting.is_moving and any(move.allows(mark, seen) for move in self.open_moves):
            return wanted
        if seen < wanted and all(self._rule_may_erase(mark, p, has_daemon) for p in wanted - seen):
            return seen
        raise Fault("wrong-key" if seen else "lost", mark, "wanted", set(wanted), "seen", set(seen))

    def choose(self, candidates: list[Places], sighting: Sighting, has_daemon: bool) -> Places:
        """The first of the possible outcomes that the sighting agrees with."""
        faults = []
        for places in candidates:
            try:
                return {
                    m: self._judge(m, where, sighting, has_daemon) for m, where in places.items()
                }
            except Fault as fault:
                faults.append(fault)
        raise faults[0]

    def go_on_from(self, places: Places, sighting: Sighting, deleted: set[str], now: int) -> None:
        self.places = places
        if not sighting.is_erasing:
            self.gone = {mark for mark, where in places.items() if not where}
        if not sighting.is_moving:
            self.open_moves = []
        self.deleted_at = {key: min(now, self.deleted_at.get(key, now)) for key in deleted}
        self.old_at = {m: min(now, self.old_at.get(m, now)) for m in places if self._is_old(m)}
