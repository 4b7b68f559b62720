"""The daemon resets and archives beside a running gateway, with no config of its own."""

import pytest

from harness.releases import V8, V9
from live import daemon_story


@pytest.mark.parametrize("running", [V9, V8], indirect=True)
def test_for_two_agents_by_the_gateways_default_limits(host):
    daemon_story.check_resets(host)
    dms_that_age = list(daemon_story.DMS) if host.release == V8 else []
    daemon_story.check_retention(host, days=30, ages_out=dms_that_age)
