"""The OpenClaw releases under test. Run as a module, it installs those that are missing,
and any that its arguments name."""

import os
import subprocess
import sys
from pathlib import Path

V9, V8, V7 = RELEASES = ("2026.9.6", "2026.8.2", "2026.7.35")
# The release before V9. It shows that the worker is not tied to the two above.
V9_EARLIER = "2026.9.5"


def folder(release: str) -> Path:
    return Path(os.environ["OPENCLAW_PEER_CACHE"]) / release


def node() -> Path:
    return Path(os.environ["OPENCLAW_PEER_NODE"])


def entry_point(release: str) -> Path:
    return folder(release) / "node_modules/openclaw/openclaw.mjs"


def command(release: str, *args: str) -> list[str]:
    return [str(node()), str(entry_point(release)), *args]


def environment(release: str, home: Path) -> dict[str, str]:
    """All that a release gets to see: nothing of the user's own, and no optional services."""
    switches = (
        "NO_COLOR",
        "DO_NOT_TRACK",
        "OPENCLAW_NO_AUTO_UPDATE",
        "OPENCLAW_NO_RESPAWN",
        "OPENCLAW_DISABLE_BONJOUR",
        "OPENCLAW_SKIP_BROWSER_CONTROL_SERVER",
        "OPENCLAW_SKIP_CANVAS_HOST",
        "OPENCLAW_SKIP_GMAIL_WATCHER",
    )
    return dict.fromkeys(switches, "1") | {
        "PATH": f"{node().parent}:/usr/bin:/bin",
        "HOME": str(home),
        "TZ": "UTC",
        "NODE_COMPILE_CACHE": str(folder(release) / "compiled"),
    }


def install(release: str) -> None:
    # npm writes this file last, so an install that was interrupted is made again.
    if (folder(release) / "package-lock.json").exists() and entry_point(release).exists():
        return
    print(f"installing openclaw@{release} into {folder(release)}", file=sys.stderr)
    subprocess.run(
        ["npm", "install", "--prefix", str(folder(release)), f"openclaw@{release}"]
        + ["--ignore-scripts", "--no-audit", "--no-fund"],
        env=os.environ | {"PATH": f"{node().parent}:{os.environ['PATH']}"},
        stdout=sys.stderr,
        check=True,
    )


if __name__ == "__main__":
    for name in (*RELEASES, V9_EARLIER, *sys.argv[1:]):
        install(name)
