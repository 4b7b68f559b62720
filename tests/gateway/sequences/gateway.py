"""The real gateway's part in a sequence: it makes the store to start from, or runs beside it."""

import contextlib
import itertools
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness.host import Host
from harness.releases import V9
from sequences.cast import GROUP, OF_SECOND_AGENT, PEOPLE, home_key, mark, marks_in
from sequences.fault import require
from sequences.model import held_by
from sequences.player import Player
from sequences.steps import Message

FIRST_NUMBER = 9000
"""Of the markers that no step has."""


@contextlib.contextmanager
def running(home: Path, plugin: bool = True) -> Iterator[Host]:
    with Host(home, V9, telegram=True, plugin=plugin) as host:
        host.add_agent("ops", [OF_SECOND_AGENT])
        host.start()
        yield host


def make_store(target: Path) -> None:
    """A state directory with a DM of each person, one of them reset and one deleted, and a group."""
    numbers = itertools.count(FIRST_NUMBER)
    with tempfile.TemporaryDirectory() as home, running(Path(home), plugin=False) as host:

        def chat(person: int, where: str) -> None:
            message = Message(mark(next(numbers)), person, where)
            host.chat(person, message.text, GROUP if where == "room" else None)
            host.wait_until_idle(message.key)

        for person in PEOPLE:
            chat(person, "dm")
        host.rpc.call("sessions.reset", key=home_key(PEOPLE[0]))
        host.rpc.call("sessions.delete", key=home_key(PEOPLE[1]))
        chat(PEOPLE[0], "dm")
        chat(PEOPLE[0], "room")
        chat(PEOPLE[2], "room")
        host.gateway.stop()
        shutil.copytree(host.home.state, target, symlinks=True)


def require_goes_on_after_restart(host: Host, player: Player) -> None:
    """Each session answers, and the model is shown its current conversation and no other key's."""
    host.gateway.stop()
    host.start()
    player.check(player.model.starts())
    for number, key in enumerate(sorted(player.views.sessions), FIRST_NUMBER):
        new, asked = mark(number), len(host.model.requests)
        args = ["send", "--wait", "--timeout", "60s", "--session-key", key, f"hello #t-{new}"]
        sent = player.stage.run(*args)
        is_answered = sent.code == 0 and new in (sent.out["reply"] or "")
        require(is_answered, "no-answer-after-restart", key, sent)
        shown = marks_in([r.text for r in host.model.requests[asked:] if new in r.prompt]) - {new}
        foreign = shown - held_by(player.model.places, key)
        require(not foreign, "model-saw-foreign-text", key, foreign)
        missing = player.views.current(key) - shown
        require(not missing, "model-misses-history", key, missing)
