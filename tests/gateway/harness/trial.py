"""One message aimed at one change of its session: the plan, the session, and what came of it."""

import json
import time
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from harness.host import EXTENSIONS, Host
from harness.model import text_of

Action = Literal["reset", "archive", "undo", "undelete"]
ACTIONS: tuple[Action, ...] = ("archive", "reset")
UNDONE: dict[Action, str] = {"undo": "reset", "undelete": "delete"}
"""What `restore` does through the SDK, and the command that it undoes."""

AGENT = "trials"
RPC_PATHS = ("chat.send", "agent")
PATHS = ("telegram-dm", "chat.send", "telegram-group", "agent", "bare")
FIRST_CHAT = 100_000
OLD_TEXT = "said-a-day-ago"
UNUSED_SECONDS = 25 * 3600
"""Past a daily boundary at any hour, so the gateway takes the sessions for stale too."""
GOLDEN_RATIO = 0.618034
"""Its multiples cover 0 to 1 evenly, however few are taken."""

FAULTS = ("lost", "doubled", "misrouted", "overrun")
COLUMNS = ("messages", "changed", "recorded", "raced", "postponed", "answered", "error", *FAULTS)


@dataclass
class Trial:
    action: Action
    stock: bool
    """A control: the gateway gets its own call in place of the plugin's."""
    path: str
    chat: int
    aim: float
    """From -1 to 0 the message goes before the call, and from 0 to 1 after it."""
    sent_at: float | None = None
    returned_at: float | None = None
    """When the gateway answered the worker's call."""
    seen_archived: bool = False
    """In the store at `returned_at`. A revival leaves no trace to look for later."""
    called_done: bool = False
    """The plugin said that it had made the change."""
    refusal: str | None = None
    """The gateway's first answer to an RPC sender, unless that was an acceptance."""

    @property
    def key(self) -> str:
        return f"agent:{AGENT}:telegram:{self.kind}:{self.chat}"

    @property
    def kind(self) -> str:
        return "group" if self.chat < 0 else "direct"

    @property
    def tag(self) -> str:
        return f"#t-aimed{abs(self.chat)}-"


def plan(messages: int, controls: int, actions: tuple[Action, ...] = ACTIONS) -> list[Trial]:
    """So many for each action, in turn over the paths. Controls are aimed as the others are."""
    trials: list[Trial] = []
    for action in actions:
        for stock, count in ((False, messages), (True, 0 if action in UNDONE else controls)):
            for number in range(count):
                round_number, place = divmod(number, len(PATHS))
                chat = (FIRST_CHAT + len(trials)) * (-1 if PATHS[place] == "telegram-group" else 1)
                aim = 2 * ((0.05 + round_number * GOLDEN_RATIO) % 1) - 1
                trials.append(Trial(action, stock, PATHS[place], chat, aim))
    return trials


def prepare(host: Host, trials: list[Trial]) -> None:
    """Before the first start: adds the bare path, and an agent with a due session for each trial."""
    host.add_plugin("bare-channel", EXTENSIONS / "bare-channel")
    # Without tools and skills a turn costs the gateway less. Its way in is the same.
    host.add_agent(AGENT, [trial.chat for trial in trials], tools={"deny": ["*"]}, skills=[])
    # Tells the import which release has to adopt the store.
    host.home.configure({"meta": {"lastTouchedVersion": host.release}})
    index = host.home.legacy_index(AGENT)
    index.parent.mkdir(parents=True)
    index.write_text(json.dumps({trial.key: _write_session(host, trial) for trial in trials}))
    host.worker.run("import")


def _write_session(host: Host, trial: Trial) -> dict[str, Any]:
    """Writes a transcript with one turn in it, and returns its entry."""
    session_id, then = str(uuid.uuid4()), int(time.time()) - UNUSED_SECONDS
    stamp = {"timestamp": datetime.fromtimestamp(then, UTC).strftime("%Y-%m-%dT%H:%M:%S.000Z")}
    events = [{"type": "session", "version": 3, "id": session_id, "cwd": str(host.home.path)}]
    for own, parent, role in (("0000000a", None, "user"), ("0000000b", "0000000a", "assistant")):
        content = [{"type": "text", "text": OLD_TEXT}]
        message = {"role": role, "content": content, "timestamp": then * 1000}
        events.append({"type": "message", "id": own, "parentId": parent, "message": message})
    transcript = host.home.legacy_index(AGENT).with_name(f"{session_id}.jsonl")
    transcript.write_text("".join(json.dumps(event | stamp) + "\n" for event in events))
    times = dict.fromkeys(("updatedAt", "sessionStartedAt", "lastInteractionAt"), then * 1000)
    route = {"channel": "telegram", "to": f"telegram:{trial.chat}", "accountId": "default"}
    return times | {"sessionId": session_id, "chatType": trial.kind, "deliveryContext": route}


def outcome(host: Host, trial: Trial, entry: dict[str, Any]) -> dict[str, int]:
    """A count for each of `COLUMNS`, from the store and from what reached Telegram."""
    assert trial.sent_at and trial.returned_at, f"the worker made no call for {trial}"
    events = host.home.events(trial.key, AGENT)
    own = [n for n, event in enumerate(events) if trial.tag in text_of(event.get("message", {}))]
    if trial.action == "reset":
        # The gateway's own reset of a stale session gives `idle` or `daily` as its reason.
        resets = [n for n, event in enumerate(events) if event.get("reason") == "reset"]
        changed, overrun = bool(resets), bool(resets and own) and resets[-1] > own[0]
    elif trial.action in UNDONE:
        changed = trial.called_done
        overrun = changed and any(OLD_TEXT not in it.text for it in host.model.asked(trial.tag))
    else:
        changed, overrun = trial.seen_archived, bool(own) and "archivedAt" in entry

    recorded_as = "restore" if trial.action in UNDONE else trial.action
    delivered = len(host.telegram.replies(trial.tag))
    if trial.path in RPC_PATHS:
        answers = sum(events[n]["message"]["role"] == "assistant" for n in own)
        misrouted, told = delivered, trial.refusal is not None
    else:
        answers = len(host.telegram.replies(trial.tag, chat=trial.chat))
        misrouted, told = delivered - answers, bool(host.telegram.replies(chat=trial.chat))
    return {
        "messages": 1,
        "changed": changed,
        "recorded": host.worker.actions(trial.key).count(recorded_as),
        "raced": changed and trial.sent_at < trial.returned_at,
        "postponed": not changed,
        "answered": answers == 1,
        "error": answers == 0 and told,
        "lost": answers == 0 and not told,
        "doubled": answers > 1,
        "misrouted": misrouted,
        "overrun": answers > 0 and overrun,
    }
