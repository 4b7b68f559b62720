"""`reclaim` beside a running gateway, with no plugin and no worker config."""

import itertools

import pytest

import free_pages
from free_pages import MIB
from harness.releases import V8, V9

KEY = "agent:main:explicit:talker"


@pytest.mark.thorough
@pytest.mark.parametrize("release", [V9, V8])
def test_the_file_shrinks_while_turns_are_answered(new_host, release):
    host = new_host(release)
    home = host.home
    host.start()
    host.rpc.turn(KEY, "first #t-first")
    free_pages.make(home, 60)
    before, rows = free_pages.bytes_on_disk(home), home.query(free_pages.ROWS_KEPT)

    reclaim = host.worker.start("--run-once", "--job", "reclaim")
    tags = []
    for number in itertools.count():
        tags.append(f"#t-turn{number}x")
        host.rpc.turn(KEY, tags[-1])
        if reclaim.poll() is not None:
            break
    assert reclaim.returncode == 0 and "freed" in host.worker.log, host.worker.log
    assert len(tags) > 1, "no turn ended while the shrink ran"
    assert free_pages.bytes_on_disk(home) < before - 55 * MIB

    host.rpc.turn(KEY, "last #t-last")
    assert "#t-first" in host.model.asked("#t-last")[-1].text
    replies = [text for role, text in host.rpc.history(KEY) if role == "assistant"]
    assert [sum(tag in reply for reply in replies) for tag in tags] == [1] * len(tags)
    assert home.query("PRAGMA integrity_check") == [("ok",)]
    assert home.query("PRAGMA foreign_key_check") == []
    assert home.query(free_pages.ROWS_KEPT) == rows
    assert "database is locked" not in host.gateway.log
    host.worker.run("--run-once")
