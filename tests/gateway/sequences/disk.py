"""What the files themselves hold, byte by byte."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

import zstandard

from sequences.cast import marks_in
from sequences.fault import require
from sequences.stage import query

FRAME = re.compile(re.escape(zstandard.FRAME_HEADER))


def contents(state: Path) -> Iterator[tuple[Path, bytes]]:
    """Each file that an erasure is to clear, with every compressed frame in it unpacked."""
    for path in [*(state / "agents").rglob("*"), *(state / "sessionwarden").rglob("*")]:
        with contextlib.suppress(FileNotFoundError, IsADirectoryError):
            parts = [data := path.read_bytes()]
            for frame in FRAME.finditer(data):
                with contextlib.suppress(zstandard.ZstdError):
                    unpacker = zstandard.ZstdDecompressor().decompressobj()
                    parts.append(unpacker.decompress(data[frame.start() : frame.start() + 2**20]))
            yield path.relative_to(state), b"\n".join(parts)


def require_no_marks(state: Path, erased: set[str]) -> None:
    for path, data in contents(state) if erased else ():
        left = erased & marks_in(data.decode("latin-1"))
        require(not left, "erased-in-bytes", left, str(path))


def require_no_id(state: Path, person: int) -> None:
    for path, data in contents(state):
        if found := re.search(rb"(?<![0-9a-f])%d(?![0-9a-f])" % person, data):
            around = data[max(found.start() - 80, 0) : found.end() + 40]
            require(False, "id-in-bytes", str(path), around)


def require_sound_databases(state: Path) -> None:
    for path in [*state.glob("agents/*/agent/*.sqlite"), *state.glob("sessionwarden/*.sqlite")]:
        require(query(path, "PRAGMA integrity_check") == [("ok",)], "integrity", path)
        require(query(path, "PRAGMA foreign_key_check") == [], "foreign-keys", path)
