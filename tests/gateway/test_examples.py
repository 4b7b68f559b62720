"""The real gateway accepts each example config."""

from pathlib import Path

import pytest

from harness.gateway import Gateway
from harness.home import Home
from harness.releases import RELEASES, V7

EXAMPLES = sorted((Path(__file__).parents[2] / "config").glob("*/openclaw.json"))


def validate(release, example, folder, edit=lambda text: text):
    home = Home(folder)
    home.config_file.write_text(edit(example.read_text()))
    return Gateway(release, home).cli("config", "validate", check=False)


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.parent.name)
def test_the_gateway_accepts(example, release, tmp_path):
    done = validate(release, example, tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_gateway_would_notice_a_mistake(tmp_path):
    done = validate(V7, EXAMPLES[0], tmp_path, lambda text: text.replace("maxEntries", "maxEntry"))
    assert done.returncode != 0
    assert "maintenance" in done.stdout + done.stderr
