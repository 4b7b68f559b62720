"""Makes free pages in the store of a running gateway, for a shrink to give back."""

import subprocess

from harness import releases
from harness.home import Home

MIB = 1 << 20
ROWS_KEPT = "SELECT key, blob FROM cache_entries WHERE scope = 'filler' ORDER BY key"

# Node does the writing: its SQLite is safe beside a second writer, and Python's may not be.
# The transactions are small, so that the gateway gets the lock in between.
SCRIPT = """
const [file, mebibytes] = process.argv.slice(1);
const db = new (require("node:sqlite").DatabaseSync)(file, { timeout: 30000 });
db.exec("PRAGMA synchronous = NORMAL");
const add = db.prepare(`INSERT INTO cache_entries (scope, key, blob, updated_at)
                        VALUES ('filler', ?, randomblob(?), 0)`);
const remove = db.prepare("DELETE FROM cache_entries WHERE scope = 'filler' AND key = ?");
for (let n = 0; n < mebibytes; n++) {
  add.run(`freed-${n}`, 1 << 20);
  add.run(`kept-${n}`, 1 << 17);
}
for (let n = 0; n < mebibytes; n++) remove.run(`freed-${n}`);
db.exec("PRAGMA wal_checkpoint(PASSIVE)");
db.close();
"""


def make(home: Home, mebibytes: int) -> None:
    """An eighth as much again stays in use among them, so that a shrink has pages to move."""
    command = [str(releases.node()), "--no-warnings", "-e", SCRIPT]
    subprocess.run([*command, str(home.store()), str(mebibytes)], env={}, check=True)


def free_bytes(home: Home) -> int:
    sql = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
    return int(home.query(sql)[0][0])


def bytes_on_disk(home: Home) -> int:
    """The store and its WAL."""
    files = (home.store(), home.store().with_name(f"{home.store().name}-wal"))
    return sum(file.stat().st_size for file in files if file.exists())
