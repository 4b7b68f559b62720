"""Sessions whose model runs through `extensions/stand-in-cli`, which keeps their context."""

import uuid

from harness.host import EXTENSIONS, Host

NAME = "stand-in-cli"


def install(host: Host) -> None:
    """For the next start."""
    host.add_plugin(NAME, EXTENSIONS / NAME)
    # Only so that a session may choose the model. The backend of the same name takes its turns.
    provider = {"baseUrl": host.model.url, "models": [{"id": "any", "name": "any"}]}
    host.home.configure({"models": {"providers": {NAME: provider}}})


def begin(host: Host, key: str) -> None:
    host.rpc.call("sessions.patch", key=key, model=f"{NAME}/any")


def ask(host: Host, key: str, text: str = "and now?") -> str:
    """Runs a turn, and gives all that the tool's model then knows."""
    tag = uuid.uuid4().hex
    host.rpc.turn(key, f"{text} {tag}")
    host.wait_until_idle(key)
    sessions = (file.read_text() for file in (host.home.path / NAME).iterdir())
    [known] = [session for session in sessions if tag in session]
    return known
