"""`reclaim` beside a running gateway, with no plugin and no worker config."""

import itertools

import pytest

import free_pages
from free_pages import MIB
from harness.releases import V8, V9

KEY = "agent:main:explicit:talker"


@pytest.mark.thorough
@pytest.mark.parametrize("release", [V9, V8])
def test_the_file_shrinks_while_turns_are_answered(new_site, release):
    site = new_site(release)
    home = site.home
    site.start()
    site.rpc.turn(KEY, "first #t-first")
    free_pages.make(home, 60)
    before, rows = free_pages.bytes_on_disk(home), home.query(free_pages.ROWS_KEPT)

    reclaim = site.worker.start("--run-once", "--job", "reclaim")
    tags = []
    for number in itertools.count():
        tags.append(f"#t-turn{number}x")
        site.rpc.turn(KEY, tags[-1])
        if reclaim.poll() is not None:
            break
    assert reclaim.returncode == 0 and "freed" in site.worker.log, site.worker.log
    assert len(tags) > 1, "no turn ended while the shrink ran"
    assert free_pages.bytes_on_disk(home) < before - 55 * MIB

    site.rpc.turn(KEY, "last #t-last")
    assert "#t-first" in site.model.asked("#t-last")[-1].text
    replies = [text for role, text in site.rpc.history(KEY) if role == "assistant"]
    assert [sum(tag in reply for reply in replies) for tag in tags] == [1] * len(tags)
    assert home.query("PRAGMA integrity_check") == [("ok",)]
    assert home.query("PRAGMA foreign_key_check") == []
    assert home.query(free_pages.ROWS_KEPT) == rows
    assert "database is locked" not in site.gateway.log
    site.worker.run("--run-once")
