"""All that a user relies on, on a release that the other tests do not run."""

import pytest

from harness.releases import V9_EARLIER
from release_scenario.play import play


@pytest.mark.long
def test_every_step_works_on_another_release(tmp_path):
    verdicts = play(V9_EARLIER, tmp_path)
    assert verdicts.not_working() == {}
    assert len(verdicts.by_step) == 31
