"""Stand-ins for releases that do not install here: copies of 2026.9.6, changed and renamed.

Each is made in the cache when it is first needed, with hard links for the files that stay.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from harness import releases
from harness.host import Host
from harness.releases import V9

RENAMED = "2026.12.1"
"""Only the name differs."""
LATER = "2026.12.2"
"""The private tables that the plugin reads have other names, so its self-test fails."""
BLIND = "2026.12.3"
"""As LATER, and the SDK's sign of a running turn never shows one."""
ASYNCHRONOUS = "2026.12.4"
"""As LATER, with the SDK as 2026.11.10 has it by its source: see `extensions/later-sdk.js`."""

TABLES = "sessionLifecycleAdmissionState|replyAdmissionTickets|followupQueues|embeddedRunState"
STAND_IN = Path(__file__).parents[1] / "extensions/later-sdk.js"
SIGN = "resolveActiveEmbeddedRunSessionId"


def install(host: Host) -> None:
    """Makes the host's release, and gives the worker its `openclaw`, as on a user's machine."""
    _build(host.release)
    programs = releases.folder(host.release) / "node_modules/.bin"
    host.worker.env["PATH"] = f"{programs}:{host.gateway.env['PATH']}"


def _build(release: str) -> None:
    folder = releases.folder(release)
    recipe = hashlib.sha256(Path(__file__).read_bytes() + STAND_IN.read_bytes()).hexdigest()
    if not (folder / recipe).exists():
        shutil.rmtree(folder, ignore_errors=True)
        source = releases.folder(V9) / "node_modules"
        shutil.copytree(source, folder / "node_modules", symlinks=True, copy_function=_link)
        _change(releases.entry_point(release).parent, release)
        (folder / recipe).touch()


def _link(source: str, target: str) -> None:
    """The gateway loads no hook from a file that has two names."""
    (shutil.copy2 if "/dist/bundled/" in source else os.link)(source, target)


def _change(package: Path, release: str) -> None:
    dist = package / "dist"
    for file in (package / "package.json", dist / "build-info.json"):
        _edit(file, lambda text: text.replace(f'"version": "{V9}"', f'"version": "{release}"'))
    if release != RENAMED:
        _edit_code(dist, rf'(Symbol\.for\("openclaw\.(?:{TABLES}))"', r'\1.v2"')
    if release == BLIND:
        _wrap(dist, "agent-harness", f"export const {SIGN} = () => undefined;")
    if release == ASYNCHRONOUS:
        _add_later_sdk(dist)


def _add_later_sdk(dist: Path) -> None:
    shutil.copy(STAND_IN, dist / "plugin-sdk")
    later = 'import * as later from "./later-sdk.js";'
    _wrap(dist, "agent-harness", f"{later} export const {SIGN} = later.signOfTurn(real.{SIGN});")
    _wrap(dist, "agent-sessions", f"{later} later.changeManager(real.SessionManager);")
    calls = "getSessionEntry, patchSessionEntry, getSessionEntryAsync, prepareSessionEntryPatch"
    exports = f"export const {{ {calls} }} = later.storeCalls(real);"
    _wrap(dist, "session-store-runtime", f"{later} {exports}")
    turns = 'globalThis[Symbol.for("later-sdk.turns")]'
    _edit_code(
        dist,
        r"runWithWorkAdmission: runWithSessionWorkAdmission\b",
        f"runWithWorkAdmission: (at, run) => {turns}.take(at, run, runWithSessionWorkAdmission)",
    )
    _edit_code(
        dist,
        r"(async function dispatchReplyFromConfigInner\(params.*\{)",
        rf"\1 await {turns}?.wait(params.ctx.SessionKey);",
    )


def _wrap(dist: Path, module: str, code: str) -> None:
    """Puts `code` in front of an SDK module, which it knows as `real`."""
    file, real = dist / f"plugin-sdk/{module}.js", f"./{module}.real.js"
    file.rename(file.parent / real)
    file.write_text(f'import * as real from "{real}"; export * from "{real}";\n{code}\n')


def _edit_code(dist: Path, pattern: str, replacement: str) -> None:
    files = [file for file in dist.glob("*js") if re.search(pattern, file.read_text())]
    assert files, f"no file of {V9} has {pattern}"
    for file in files:
        _edit(file, lambda text: re.sub(pattern, replacement, text))


def _edit(file: Path, change: Callable[[str], str]) -> None:
    """Writes a new file, as the old one is the real release's too."""
    text = file.read_text()
    assert change(text) != text, f"nothing to change in {file}"
    file.unlink()
    file.write_text(change(text))
