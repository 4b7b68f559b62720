"""Aims messages at the worker's resets, archivings and restores.

The real worker talks to the real gateway through a `Relay`. When its call for a session reaches
the relay, a message is sent to that session: either first, while the call is held back for a
moment, or just after the call has gone on. So calls land at every stage of a message's way in.
"""

import collections
import statistics
import threading
import time
from typing import Any

from harness.host import Host
from harness.relay import Answer, Call, Relay
from harness.releases import V8
from harness.rpc import RpcError
from harness.trial import AGENT, COLUMNS, PATHS, RPC_PATHS, UNDONE, Action, Trial, outcome
from harness.waiting import wait_for

METHODS = {
    "resetIfIdle": "reset",
    "archiveIfIdle": "archive",
    "cutIfIdle": "undo",
    "replayIfIdle": "undelete",
}
JOBS = {"reset": "daily-reset,idle-sweep", "archive": "retention"}
LONGEST_LEAD = collections.defaultdict(lambda: 0.5, {V8: 0.25})
"""By release, the seconds by which a message's turn has begun, on an idle machine."""
MODEL_SECONDS = 0.3
TURNS_BESIDE = 1
"""How many earlier turns may still run. With more, the gateway lags and the aim is lost."""
GIVE_UP_SECONDS = 3
"""After this long an unanswered message no longer holds up the next trial."""

Counts = dict[str, collections.Counter[str]]


class Gap:
    """Needs a started host with Telegram, the plugin and a reset rule, prepared for `trials`."""

    def __init__(self, host: Host, trials: list[Trial]) -> None:
        self.host = host
        self.trials = {trial.key: trial for trial in trials}
        self._taken: list[Trial] = []
        self._senders: list[threading.Thread] = []
        self._forwarded_at = 0.0
        self._call_seconds = {trial.action: [0.02] for trial in trials}

    def play(self, quiet_seconds: float) -> None:
        """Makes every trial, then waits until the gateway has been quiet for this long."""
        # The first turn on a path loads its code, which takes seconds.
        self.host.rpc.turn(f"agent:{AGENT}:main", "warming up")
        self.host.chat(1, "warming up")
        self.host.rpc.call("bare.say", chat=1, text="warming up")
        for action, command in UNDONE.items():
            for key in self._keys(action):
                self.host.worker.run(command, key)
        with Relay(self.host.gateway.port) as relay:
            relay.on_call, relay.on_answer = self._aim, self._note_answer
            rules = [{"key": self._keys("archive"), "olderThan": "1h"}]
            self.host.worker.configure(
                {"gateway": {"url": relay.url}, "retention": {"rules": rules}}
            )
            for action in dict.fromkeys(trial.action for trial in self.trials.values()):
                self._run_worker(action)
        for sender in self._senders:
            sender.join()
        self._settle(quiet_seconds)

    def counts(self, action: Action, *, stock: bool) -> Counts:
        """By path, and under `all` their sum."""
        counts: Counts = {path: collections.Counter() for path in (*PATHS, "all")}
        entries = self.host.home.entries(AGENT)
        for trial in self.trials.values():
            if (trial.action, trial.stock) == (action, stock):
                result = outcome(self.host, trial, entries.get(trial.key, {}))
                counts[trial.path].update(result)
                counts["all"].update(result)
        return counts

    def errors(self, action: Action, *, stock: bool) -> collections.Counter[str]:
        """What senders were told in place of an answer."""
        errors: collections.Counter[str] = collections.Counter()
        for trial in self.trials.values():
            if (trial.action, trial.stock) == (action, stock):
                sent = [reply.text for reply in self.host.telegram.replies(chat=trial.chat)]
                told = [text for text in (trial.refusal, *sent) if text and trial.tag not in text]
                errors.update(f"{trial.path}: {text.replace(trial.key, 'KEY')}" for text in told)
        return errors

    def table(self, action: Action, *, stock: bool) -> str:
        title = f"{self.host.release} {'stock' if stock else 'plugin'} {action}"
        lines = [f"{title:24}" + "".join(f"{name:>10}" for name in COLUMNS)]
        for path, count in self.counts(action, stock=stock).items():
            lines.append(f"{path:24}" + "".join(f"{count[name]:10}" for name in COLUMNS))
        lines += [f"{times} x {error}" for error, times in self.errors(action, stock=stock).items()]
        return "\n".join(lines) + "\n"

    def _keys(self, action: Action) -> list[str]:
        return [key for key, trial in self.trials.items() if trial.action == action]

    def _run_worker(self, action: Action) -> None:
        """A long run takes several passes, as a job has a time budget."""
        if action in UNDONE:
            for key in self._keys(action):
                self.host.worker.run("restore", key, code=None)
            return
        while any(t.action == action and not t.returned_at for t in self.trials.values()):
            taken = len(self._taken)
            done = self.host.worker.run(
                "--run-once", "--agent", AGENT, "--job", JOBS[action], code=None
            )
            assert len(self._taken) > taken, f"the worker made no call:\n{done.stdout}{done.stderr}"

    def _trial_of(self, call: Call) -> Trial | None:
        trial = self.trials.get(call["params"].get("key"))
        return trial if trial and not trial.returned_at else None

    def _aim(self, call: Call) -> None:
        trial = self._trial_of(call)
        if not trial or METHODS.get(call["method"].split(".")[-1]) != trial.action:
            return
        wait_for(lambda: self._turns_running() <= TURNS_BESIDE, "earlier turns")
        self._taken.append(trial)
        if trial.stock:
            _make_stock(call, trial.action)
        # Squared, because the stages that matter lie close together at the start of the way in.
        lead = min(trial.aim, 0) ** 2 * LONGEST_LEAD[self.host.release]
        delay = max(trial.aim, 0) * statistics.median(self._call_seconds[trial.action][-15:])
        self._senders.append(threading.Timer(delay, self._send, [trial]))
        self._senders[-1].start()
        time.sleep(lead)
        self._forwarded_at = time.time()

    def _note_answer(self, call: Call, answer: Answer) -> None:
        trial = self._trial_of(call)
        if not trial or trial not in self._taken[-1:]:
            return
        returned_at = time.time()
        sql = "SELECT entry_json ->> 'archivedAt' FROM session_nodes WHERE session_key = ?"
        trial.seen_archived = self.host.home.query(sql, trial.key, agent=AGENT) != [(None,)]
        trial.returned_at = returned_at
        if trial.stock:
            payload = {"done": True} if answer["ok"] else {"done": False, "reason": "busy"}
            answer.pop("error", None)
            answer.update(ok=True, payload=payload)
        elif answer["ok"] and answer["payload"]["done"]:
            trial.called_done = True
            self._call_seconds[trial.action].append(returned_at - self._forwarded_at)

    def _send(self, trial: Trial) -> None:
        text = f"SLOW:{MODEL_SECONDS} {trial.tag}"
        trial.sent_at = time.time()
        if trial.path in RPC_PATHS:
            turn = {"sessionKey": trial.key, "message": text, "idempotencyKey": trial.tag}
            try:
                answer = self.host.rpc.call(trial.path, **turn)
                if answer["status"] not in ("accepted", "started"):
                    trial.refusal = answer["status"]
            except RpcError as error:
                trial.refusal = error.error["message"]
        elif trial.path == "bare":
            try:
                self.host.rpc.call("bare.say", chat=trial.chat, text=text)
            except RpcError as error:
                # An adapter would only log this. The sender hears nothing, so it is no refusal.
                print(f"{trial}: {error}", flush=True)
        else:
            self.host.telegram.say(abs(trial.chat), text, trial.chat if trial.chat < 0 else None)

    def _is_over(self, trial: Trial) -> bool:
        if trial.path not in RPC_PATHS:
            return bool(self.host.telegram.replies(chat=trial.chat))
        stored = self.host.home.messages(trial.key, AGENT)
        return bool(trial.refusal) or any(r == "assistant" and trial.tag in t for r, t in stored)

    def _turns_running(self) -> int:
        since = time.time() - GIVE_UP_SECONDS
        recent = [trial for trial in self._taken if not trial.sent_at or trial.sent_at > since]
        return sum(not self._is_over(trial) for trial in recent)

    def _settle(self, quiet_seconds: float) -> None:
        """Gives a late answer, or a second one, the time to come."""

        def is_quiet() -> bool:
            before = len(self.host.model.requests), len(self.host.telegram.sent)
            time.sleep(quiet_seconds)
            rows = self.host.rpc.sessions(agentId=AGENT).values()
            after = len(self.host.model.requests), len(self.host.telegram.sent)
            return before == after and not any(row.get("hasActiveRun") for row in rows)

        wait_for(is_quiet, "the gateway to fall quiet", 180)


def _make_stock(call: Call, action: Action) -> None:
    """Turns a plugin call into the gateway's own."""
    given = call["params"]
    params: dict[str, Any] = {"key": given["key"], "agentId": given["agentId"]}
    if action == "reset":
        call.update(method="sessions.reset", params=params | {"reason": given["reason"]})
    else:
        guard = {"expectedSessionId": given["expect"]["sessionId"]}
        call.update(method="sessions.patch", params=params | guard | {"archived": True})
