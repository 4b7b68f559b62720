"""The order of the steps. The gateway starts twice, and once more if the first start fails."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness.host import Host
from release_scenario import reading, restarted, running, stopped
from release_scenario.user import User
from release_scenario.verdicts import Verdicts

Steps = dict[str, Callable[[User], object]]

CONFIG = {"session": {"reset": {"mode": "idle", "idleMinutes": 90}}, "tools": {"deny": ["*"]}}
BESIDE_THE_GATEWAY: Steps = {
    "chat by Telegram": reading.chat,
    "self-test and status": reading.status,
    "sessions": reading.sessions,
    "explain": reading.explain,
    "search": reading.search,
    "transcript": reading.transcript,
    "export": reading.export,
    "reset by rule, with carry": running.carry,
    "scheduled reset": running.scheduled_reset,
    "restore a reset": running.restore_reset,
    "archive and revival": running.archive,
    "delete": running.delete,
    "restore a delete": running.undelete,
    "move": running.move,
    "hold": running.hold,
    "spooled message": running.spool,
    "erase": running.erase_live,
    "reclaim": running.reclaim,
    "health": reading.health,
    "turns afterwards": running.fill,
}
WHILE_STOPPED: Steps = {
    "stopped: reset": stopped.reset,
    "stopped: delete": stopped.delete,
    "stopped: restore": stopped.restore,
    "stopped: erase": stopped.erase_stopped,
    "stopped: cleanup": stopped.cleanup,
    "stopped: import": stopped.import_files,
    "retention as foretold": stopped.predict,
}
LAST: Steps = {
    "reset without the plugin": restarted.stock_reset,
    "plugin install, running": restarted.install,
}


def new_host(home: Path, release: str) -> Host:
    host = Host(home, release, CONFIG, telegram=True, plugin=True)
    host.put_openclaw_on_path()
    return host


def take(steps: Steps, user: User, verdicts: Verdicts) -> None:
    for name, step in steps.items():
        verdicts.judge(name, partial(step, user))
        user.host.worker.env.pop("SESSIONWARDEN_TEST_CLOCK", None)


def after_the_first_start(user: User, verdicts: Verdicts) -> None:
    take(BESIDE_THE_GATEWAY, user, verdicts)
    user.host.gateway.stop()
    take(WHILE_STOPPED, user, verdicts)
    if verdicts.judge("restart, turn answered", partial(restarted.restart, user)):
        for name, check in verdicts.after_restart:
            verdicts.judge(name, check)
        take(LAST, user, verdicts)


def play(release: str, folder: Path) -> Verdicts:
    verdicts = Verdicts()
    with new_host(folder / "home", release) as host:
        user = User(host)
        if verdicts.judge("import before the first start", partial(running.import_first, user)):
            after_the_first_start(user, verdicts)
            return verdicts
    with new_host(folder / "again", release) as host:
        if verdicts.judge("start without an import", lambda: bool(host.start())):
            after_the_first_start(User(host), verdicts)
    return verdicts
