"""How a step ends, and the record of all steps."""

import collections
import subprocess
import time
import traceback
from collections.abc import Callable

from harness.gateway import GatewayExited
from harness.rpc import RpcError

VERDICTS = ("works", "refuses", "fails", "WRONG", "unsure")
Done = subprocess.CompletedProcess[str]


class Refused(Exception):
    """The worker said why it would not do it."""


class Failed(Refused):
    """It broke off with a raw error."""


def output_of(done: Done) -> str:
    return f"exit {done.returncode}: {done.stdout} {done.stderr}"


def not_done(done: Done) -> Refused:
    return Failed(output_of(done)) if done.returncode == 1 else Refused(output_of(done))


def check(condition: object, problem: object) -> None:
    if not condition:
        raise AssertionError(problem)


def note(text: str) -> None:
    print(f"         | {text}".replace("\n", "\n         | "), flush=True)


class Verdicts:
    def __init__(self) -> None:
        self.by_step: dict[str, str] = {}
        self.after_restart: list[tuple[str, Callable[[], object]]] = []
        self._began = time.monotonic()

    def judge(self, name: str, action: Callable[[], object]) -> bool:
        """An action returns a remark, or a check to make after the restart."""
        try:
            verdict, remark = "works", action()
        except Refused as refusal:
            verdict, remark = "fails" if isinstance(refusal, Failed) else "refuses", refusal
        except TimeoutError as error:
            verdict, remark = "unsure", error
        except (AssertionError, GatewayExited, RpcError) as error:
            verdict, remark = "WRONG", error
        except Exception:  # noqa: BLE001 - a fault in one step must not hide the others.
            verdict, remark = "unsure", traceback.format_exc()
        if callable(remark):
            self.after_restart.append((name, remark))
            return True
        self.by_step[name] = verdict
        text = " ".join(str(remark or "").split())[-900:]
        print(f"{verdict:8} {name} [{time.monotonic() - self._began:.0f}s] {text}", flush=True)
        return verdict == "works"

    def not_working(self) -> dict[str, str]:
        return {name: verdict for name, verdict in self.by_step.items() if verdict != "works"}

    def tally(self) -> str:
        counts = collections.Counter(self.by_step.values())
        return ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS)
