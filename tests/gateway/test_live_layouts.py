"""The daemon beside a gateway that differs from the shared ones in release, store and limits."""

import pytest

from harness.releases import V8, V9_EARLIER
from live import daemon_story


@pytest.mark.thorough
@pytest.mark.parametrize("release", [V9_EARLIER, V8])
def test_the_daemon_with_two_agents_and_a_custom_store(new_site, release):
    site = new_site(release, daemon_story.CONFIG, telegram=True, plugin=True)
    store = str(site.home.path / "elsewhere/{agentId}/sessions.json")
    daemon_story.add_second_agent(site)
    site.home.configure({"session": {"store": store, "maintenance": {"pruneAfter": "10d"}}})
    site.start()

    daemon_story.check_resets(site)
    dms_that_age = list(daemon_story.DMS) if release == V8 else []
    daemon_story.check_retention(site, days=10, ages_out=dms_that_age)
