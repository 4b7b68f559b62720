"""Messages aimed at the gap between the worker's last check of a session and its call.

The real worker talks to the real gateway through a `Relay`. When its call for a session reaches
the relay, a message is sent to that session and the call is held back for a moment. So the gap is
far wider than in the field, and the call lands at any stage of the message's way in.
"""

import collections
import contextlib
import itertools
import random
import threading
import time
from dataclasses import dataclass, field
from typing import Literal

from harness.relay import Call, Relay
from harness.releases import V7, V8, V9
from harness.rpc import RpcError
from harness.site import Site
from harness.waiting import wait_for

Action = Literal["reset", "retire"]

PATHS = ("telegram-dm", "chat.send", "telegram-group", "agent")
# By then a message's turn has begun, on an idle machine.
LONGEST_HOLD = {V9: 0.7, V8: 0.25, V7: 0.35}
CHANGES = ("sessions.reset", "sessions.patch", "sessions.delete")
CONFIG = {"session": {"reset": {"mode": "idle", "idleMinutes": 60}}}
TRIAL_NUMBERS = itertools.count(1)


@dataclass
class Trial:
    path: str
    chat: int
    hold: float
    after_check: bool
    """Otherwise the message comes just before the last check, which may or may not see it."""
    tag: str = field(default_factory=lambda: f"#t-gap{next(TRIAL_NUMBERS)}-")
    sent: bool = False
    turned_away: bool = False
    """The gateway's first answer to the RPC caller was an error, or that the call was aborted."""

    @property
    def key(self) -> str:
        return f"agent:main:telegram:{'group' if self.chat < 0 else 'direct'}:{self.chat}"


class Gap:
    """Needs a started site with Telegram and `CONFIG`."""

    def __init__(self, site: Site, action: Action, width: int, seed: int = 1) -> None:
        self.site = site
        self.action = action
        self.trials: list[Trial] = []
        self.counts: dict[str, collections.Counter[str]] = {p: collections.Counter() for p in PATHS}
        self._random = random.Random(seed)
        first = 1000 * next(TRIAL_NUMBERS)
        self._chats = list(zip(range(first, first + width), itertools.cycle(PATHS)))
        self._senders: list[threading.Thread] = []

    def play_round(self) -> None:
        """One pass of the worker over `width` due sessions, with one trial for each."""
        if not self.trials:
            self.site.rpc.turn("agent:main:main", "The first turn makes the store.")
        trials = [self._prepare(chat, path) for chat, path in self._chats]
        self._settle()
        by_key = {trial.key: trial for trial in trials}
        entries = self.site.home.entries()
        by_name = by_key | {entries[key]["sessionId"]: trial for key, trial in by_key.items()}
        with Relay(self.site.gateway.port) as relay:
            relay.on_call = lambda call: self._aim(call, by_name)
            rule = {"key": list(by_key), "olderThan": "1h"}
            self.site.worker.configure(
                {
                    "gateway": {"url": relay.url},
                    "reset": {"live": "always"},
                    "retention": {"live": "always", "rules": [rule]},
                }
            )
            self.site.worker.shift_clock(hours=2)
            job = "idle-sweep" if self.action == "reset" else "retention"
            self.site.worker.run("--run-once", "--job", job)
        for sender in self._senders:
            sender.join()
        self._settle()
        for trial in filter(lambda trial: trial.sent, trials):
            self._count(trial)

    def total(self, what: str) -> int:
        return sum(counts[what] for counts in self.counts.values())

    def _prepare(self, chat: int, path: str) -> Trial:
        """A session with a turn in it and a route, and the plan for its trial."""
        # RPC messages get in sooner, so half of the holds are taken from the first tenth.
        longest = LONGEST_HOLD[self.site.release] * self._random.choice(
            [1, 0.1 if path in PATHS[1::2] else 1]
        )
        chat = -chat if path == "telegram-group" else chat
        trial = Trial(path, chat, self._random.uniform(0, longest), self._random.random() < 0.8)
        entry = self.site.home.entries().get(trial.key, {})
        if "archivedAt" in entry:
            self._revive(trial.key)
        if "lastInteractionAt" not in entry:
            self.site.rpc.turn(trial.key, "earlier", channel="telegram", to=f"telegram:{chat}")
        return trial

    def _revive(self, key: str) -> None:
        session = self.site.home.entries()[key]["sessionId"]
        self.site.rpc.call("sessions.patch", key=key, archived=False, expectedSessionId=session)

    def _aim(self, call: Call, by_name: dict[str, Trial]) -> None:
        params = call["params"]
        trial = by_name.get(params.get("key") or params.get("search"))
        if trial and not trial.sent and (call["method"] in CHANGES) == trial.after_check:
            trial.sent = True
            self._senders.append(threading.Thread(target=self._send, args=(trial,)))
            self._senders[-1].start()
            time.sleep(trial.hold)

    def _send(self, trial: Trial) -> None:
        text = f"SLOW:0.5 {trial.tag}"
        if trial.path.startswith("telegram"):
            self.site.telegram.say(abs(trial.chat), text, trial.chat if trial.chat < 0 else None)
            return
        turn = {"sessionKey": trial.key, "message": text, "idempotencyKey": trial.tag}
        try:
            # 2026.7 can leave a call that a reset has hit with no answer at all.
            with contextlib.suppress(TimeoutError):
                answer = self.site.rpc.call_within(20, trial.path, turn)
                trial.turned_away = answer["status"] not in ("accepted", "started")
        except RpcError:
            trial.turned_away = True

    def _settle(self) -> None:
        """Waits until nothing has happened for long enough that no further reply can come."""

        def is_quiet() -> bool:
            before = len(self.site.model.requests), len(self.site.telegram.sent)
            time.sleep(3)
            busy = any(row.get("hasActiveRun") for row in self.site.rpc.sessions().values())
            return not busy and before == (
                len(self.site.model.requests),
                len(self.site.telegram.sent),
            )

        wait_for(is_quiet, "the gateway to fall quiet", 180)

    def _count(self, trial: Trial) -> None:
        if trial.path.startswith("telegram"):
            answers = len(self.site.telegram.replies(trial.tag, chat=trial.chat))
            astray = len(self.site.telegram.replies(trial.tag)) - answers
        else:
            messages = self.site.home.messages(trial.key)
            answers = sum(role == "assistant" and trial.tag in text for role, text in messages)
            astray = len(self.site.telegram.replies(trial.tag))
        self.trials.append(trial)
        self.counts[trial.path].update(
            trials=1,
            rescued=any(
                "[sessionwarden" in asked.prompt for asked in self.site.model.asked(trial.tag)
            ),
            unanswered=answers == 0,
            silently=answers == 0 and not trial.turned_away,
            twice=answers > 1,
            astray=astray,
        )
        if answers != 1 or astray:
            print(f"{trial}: {answers} answers, {astray} on another route", flush=True)
