"""Plays one sequence to its end or its first fault, and shrinks one that has failed."""

import collections
import contextlib
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

from sequences import gateway
from sequences.fault import Fault
from sequences.player import Player
from sequences.stage import Stage
from sequences.steps import Setup, Step


@dataclass(frozen=True)
class Trial:
    setup: Setup
    steps: list[Step]
    """Those that were played."""
    log: list[str]
    tally: collections.Counter[str]
    fault_kind: str | None = None
    fault: str = ""

    def __str__(self) -> str:
        return "\n    ".join([f"{self.setup}: {self.fault or 'passed'}", *self.log])


def play(setup: Setup, steps: list[Step], store: Path | None = None, live: bool = False) -> Trial:
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sequence")))
        host = stack.enter_context(gateway.running(root / "home")) if live else None
        stage = stack.enter_context(contextlib.closing(Stage(root, setup, store, host)))
        player, played = Player(stage), []
        try:
            for step in steps:
                played.append(step)
                player.play(step)
            player.finish()
            if host:
                gateway.require_goes_on_after_restart(host, player)
        except Fault as fault:
            return Trial(setup, played, player.log, player.tally, fault.kind, str(fault))
        return Trial(setup, played, player.log, player.tally)


def shrink(failed: Trial, store: Path | None, seconds: float) -> Trial:
    """Makes the setup plainer and leaves out ever smaller runs of steps, while the fault stays."""
    give_up_at = time.time() + seconds

    def attempt(setup: Setup, steps: list[Step]) -> None:
        nonlocal failed
        if time.time() < give_up_at and (setup, steps) != (failed.setup, failed.steps):
            trial = play(setup, steps, store)
            if trial.fault_kind == failed.fault_kind:
                failed = replace(trial, tally=failed.tally)

    attempt(replace(failed.setup, daemon=False), failed.steps)
    attempt(replace(failed.setup, rule=None), failed.steps)
    attempt(replace(failed.setup, text_rule=False), failed.steps)
    attempt(replace(failed.setup, carry=0), failed.steps)
    size = max(len(failed.steps) // 3, 1)
    while size:
        for end in range(len(failed.steps) - 1, 0, -size):
            attempt(failed.setup, failed.steps[: max(end - size, 0)] + failed.steps[end:])
        size //= 2
    return failed
