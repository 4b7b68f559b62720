"""The steps with the gateway stopped. Some return a check for after its restart."""

from collections.abc import Callable

from harness.chats import dm
from release_scenario.restarted import retention
from release_scenario.running import erase
from release_scenario.user import DUE, ERASED_STOPPED, HOLD_RULE, User
from release_scenario.verdicts import check, not_done


def reset(user: User) -> Callable[[], None]:
    user.change([dm(21)], "reset", dm(21))
    return lambda: check(
        "secret-21" not in user.say(21, "and now?"), "old text is in the next prompt"
    )


def delete(user: User) -> None:
    user.change([dm(22)], "delete", dm(22))
    check(dm(22) not in user.host.home.entries(), "still there")


def restore(user: User) -> Callable[[], None]:
    # If the delete was refused, the session that was deleted beside the gateway may still be gone.
    gone = [chat for chat in (22, 15) if dm(chat) not in user.host.home.entries()]
    chat, secret = (15, "secret-fifteen") if gone == [15] else (22, "secret-22")
    user.change([dm(chat)], "restore", dm(chat))
    return lambda: check(user.remembers(chat, secret), "the conversation is not back")


def cleanup(user: User) -> None:
    rules = [HOLD_RULE, {"key": DUE, "olderThan": "1h"}]
    user.host.worker.configure({"retention": {"rules": rules}})
    user.host.worker.shift_clock(hours=2)
    before = user.host.home.entries()
    try:
        said = user.change([DUE], "cleanup", "--agent", "main")
    finally:
        user.host.worker.configure({"retention": {"rules": [HOLD_RULE]}})
    check(before.keys() - user.host.home.entries().keys() == {DUE}, said)


def import_files(user: User) -> Callable[[], None]:
    files = user.write_legacy("main", 25, "secret-imported")
    done = user.host.worker.run("import", code=None)
    if done.returncode:
        for file in files:  # The gateway would not start beside them.
            file.unlink()
        check(dm(25) not in user.host.home.entries(), "half done")
        raise not_done(done)
    user.host.worker.run("import", "--verify")
    return lambda: check(
        user.remembers(25, "secret-imported"), "the imported text is not in the prompt"
    )


def predict(user: User) -> Callable[[], None]:
    """What `explain` says once `pruneAfter` has passed. `warn` then keeps the gateway off."""
    user.host.home.configure({"session": {"maintenance": {"mode": "enforce", "pruneAfter": "1s"}}})
    try:
        rows = {
            row["key"]: row["retention"]
            for row in user.look("explain", "--agent", "main")["sessions"]
        }
    finally:
        user.host.home.configure({"session": {"maintenance": {"mode": "warn"}}})
    return lambda: retention(user, rows)


def erase_stopped(user: User) -> str:
    return erase(user, ERASED_STOPPED, "timbuktuwombat")
