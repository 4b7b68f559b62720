"""A stand-in for an OpenAI-compatible chat endpoint.

The reply repeats every tag (`#t-` and a word) in the user messages that it answers, so a test can tell which
message a reply belongs to. In those messages, `SLOW:<seconds>` delays the reply, and `HOLD`
delays it until `release` is called. `TOKENS:<count>` is reported as the size of the prompt,
and `CACHED:<count>` as the part of it that was cached. `LOOP:<count>` makes so many tool calls,
one after another, before the reply, and `REPEAT:<count>` makes them all the same. The other words
apply to each. `SPAWN:<agent>` starts a sub-agent there, whose task is `HOLD #t-child`.
A conversation with `POISON` anywhere in it is refused, and one with `MUTE` gets empty answers.
"""

import itertools
import json
import re
import threading
import time
from dataclasses import dataclass
from typing import Any

from harness.server import MockServer

TAG = re.compile(r"#t-[\w-]+")
# The gateway adds a block of background, which can quote earlier messages, to a turn.
BACKGROUND = re.compile(r"<<<BEGIN_(\w+)>>>.*?<<<END_\1>>>", re.DOTALL)
BROKEN_HISTORY = "messages.3: `tool_use` ids were found without `tool_result` blocks"


@dataclass(frozen=True)
class ModelRequest:
    at: float
    model: str
    messages: list[tuple[str, str]]
    """Role and text, oldest first."""
    tools: list[str]

    @property
    def text(self) -> str:
        """Everything that the model saw, the system prompt included."""
        return "\n".join(text for _, text in self.messages)

    @property
    def _turn(self) -> tuple[list[tuple[str, str]], int]:
        """The messages before this turn's tool calls, and the number of those."""
        messages, steps = [m for m in self.messages if not is_background(*m)], 0
        while [role for role, _ in messages[-2:]] == ["assistant", "tool"]:
            messages, steps = messages[:-2], steps + 1
        return messages, steps

    @property
    def steps(self) -> int:
        """How many tool calls this turn has made."""
        return self._turn[1]

    @property
    def prompt(self) -> str:
        """The user messages that came after the last reply."""
        messages = self._turn[0] if self.steps else self.messages
        unanswered = itertools.takewhile(lambda m: m[0] != "assistant", reversed(messages))
        texts = [BACKGROUND.sub("", text) for role, text in unanswered if role == "user"]
        return "\n".join(reversed(texts))

    def number(self, word: str, default: int = 0) -> int:
        """What the prompt gives as `WORD:<number>`."""
        found = re.search(rf"\b{word}:(\d+)", self.prompt)
        return int(found[1]) if found else default


def is_background(role: str, text: str) -> bool:
    """A message of the gateway's own, which it may put behind a tool's output."""
    rest = BACKGROUND.sub("", text).strip()
    return role == "user" and (not rest or rest.startswith("OpenClaw runtime context"))


def text_of(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else " ".join(p.get("text", "") for p in content)


def tool_to_call(request: ModelRequest, number: int) -> dict[str, str] | None:
    if (spawn := re.search(r"\bSPAWN:(\w+)", request.prompt)) and not request.steps:
        task = {"task": "HOLD #t-child", "agentId": spawn[1]}
        return {"name": "sessions_spawn", "arguments": json.dumps(task)}
    if request.steps < request.number("LOOP", request.number("REPEAT")):
        path = "missing" if request.number("REPEAT") else f"missing-{number}"
        return {"name": "read", "arguments": json.dumps({"path": path})}
    return None


class MockModel(MockServer):
    def __init__(self) -> None:
        self.requests: list[ModelRequest] = []
        self.error: tuple[int, str] | None = None
        """While set, every request gets this status and message."""
        self.holds_all = False
        """While set, every request is treated as if it said `HOLD`."""
        self._numbers = itertools.count(1)
        self._hold = threading.Event()
        super().__init__()

    def asked(self, text: str) -> list[ModelRequest]:
        """The requests that had to answer a message containing `text`."""
        return [request for request in self.requests if text in request.prompt]

    def release(self) -> None:
        """Lets the replies go that `HOLD` is keeping back now."""
        held, self._hold = self._hold, threading.Event()
        held.set()

    def stop_holding(self) -> None:
        """From now on `HOLD` delays nothing."""
        self._hold.set()

    def respond(self, path: str, body: bytes) -> tuple[int, str, str]:
        if not body:
            return 200, "application/json", '{"object":"list","data":[{"id":"m1"},{"id":"m2"}]}'
        if error := self.error:
            return error[0], "application/json", json.dumps({"error": {"message": error[1]}})
        hold, sent = self._hold, json.loads(body)
        request = ModelRequest(
            at=time.time(),
            model=sent["model"],
            messages=[(m["role"], text_of(m)) for m in sent.get("messages", [])],
            tools=[tool["function"]["name"] for tool in sent.get("tools", [])],
        )
        self.requests.append(request)
        if any("POISON" in text for role, text in request.messages if role == "user"):
            return 400, "application/json", json.dumps({"error": {"message": BROKEN_HISTORY}})
        if slow := re.search(r"SLOW:(\d+(?:\.\d+)?)", request.prompt):
            time.sleep(float(slow[1]))
        if self.holds_all or re.search(r"\bHOLD\b", request.prompt):
            hold.wait()

        number = next(self._numbers)
        tags = dict.fromkeys(TAG.findall(request.prompt))
        reply: dict[str, Any] = {
            "role": "assistant",
            "content": " ".join([f"mock reply {number}", *tags]),
        }
        if any(re.search(r"\bMUTE\b", text) for role, text in request.messages if role == "user"):
            reply["content"] = ""
        head = {"id": f"mock-{number}", "created": int(request.at), "model": request.model}
        ending = "stop"
        if tool := tool_to_call(request, number):
            call = {"index": 0, "id": f"call{number}", "type": "function", "function": tool}
            reply, ending = {"role": "assistant", "tool_calls": [call]}, "tool_calls"
        tokens = request.number("TOKENS", 10)
        usage = {
            "prompt_tokens": tokens,
            "prompt_tokens_details": {"cached_tokens": request.number("CACHED")},
            "completion_tokens": 3,
            "total_tokens": tokens + 3,
        }
        if not sent.get("stream"):
            choice = {"index": 0, "message": reply, "finish_reason": ending}
            whole = head | {"object": "chat.completion", "usage": usage, "choices": [choice]}
            return 200, "application/json", json.dumps(whole)
        head["object"] = "chat.completion.chunk"
        chunks = [
            head | {"choices": [{"index": 0, "delta": reply, "finish_reason": None}]},
            head
            | {"choices": [{"index": 0, "delta": {}, "finish_reason": ending}], "usage": usage},
        ]
        events = [*map(json.dumps, chunks), "[DONE]"]
        return 200, "text/event-stream", "".join(f"data: {event}\n\n" for event in events)
