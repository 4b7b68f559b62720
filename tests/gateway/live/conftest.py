import shutil

import pytest

from harness import cli_backend, pauses, trial
from harness.host import EXTENSIONS, Host
from harness.relay import Relay
from harness.releases import RELEASES, V7, V9
from live import daemon_story

CONFIG = {
    "channels": {"telegram": {"groups": {"-77": {"requireMention": False, "allowFrom": ["1"]}}}}
}
# For test_replies.py.
SENDERS = {
    "tools": {"toolsBySender": {"id:131": {"deny": ["exec"]}}},
    "channels": {
        "telegram": {
            "groups": {
                "-133": {"requireMention": False, "toolsBySender": {"id:133": {"deny": ["read"]}}}
            },
            "direct": {"132": {"toolsBySender": {"id:132": {"deny": ["write"]}}}},
        }
    },
    "session": {"identityLinks": {"grace": ["slack:U135", "telegram:135"]}},
}
ROOM = {"requireMention": False, "systemPrompt": "Speak of otters.", "tools": {"deny": ["exec"]}}
ROOMS = {"channels": {"telegram": {"groups": {"-7310": ROOM | {"skills": []}, "-7311": ROOM}}}}
# Without this 2026.9 hides most tools behind a search, where no test would see them.
ALL_TOOLS_OFFERED = {"tools": {"toolSearch": False}}
SEES_PROMPTS = {"hooks": {"allowConversationAccess": True}}


@pytest.fixture(scope="package", params=RELEASES)
def running(request, tmp_path_factory):
    """With the plugin, except on 2026.7. A test picks releases by `indirect` parameters."""
    release = request.param
    home = tmp_path_factory.mktemp(release)
    with Host(home, release, CONFIG, telegram=True, plugin=release != V7) as host:
        host.home.configure(daemon_story.CONFIG)
        host.home.configure(SENDERS)
        host.home.configure(ROOMS)
        if release == V9:
            host.home.configure(ALL_TOOLS_OFFERED)
            host.home.configure(pauses.ALLOWED)
            cli_backend.install(host)
        if release != V7:
            daemon_story.add_second_agent(host)
            host.add_hook("pause-reset")
            host.add_plugin("show-caller", EXTENSIONS / "show-caller")
            host.home.configure({"plugins": {"entries": {"show-caller": SEES_PROMPTS}}})
            trial.prepare(host, short_plan())
        host.start()
        yield host


def short_plan():
    return trial.plan(messages=20, controls=5)


@pytest.fixture
def short_trials():
    """Those for which `running` has sessions."""
    return short_plan()


@pytest.fixture
def host(running):
    """The worker has no config file, and the real time."""
    (running.worker.folder / "config.json5").unlink(missing_ok=True)
    running.worker.env.pop("SESSIONWARDEN_TEST_CLOCK", None)
    yield running
    running.worker.kill()
    running.model.release()
    running.model.error = None
    shutil.rmtree(running.worker.folder / "spool", ignore_errors=True)


@pytest.fixture
def relay(host):
    """The worker's calls go through it. That is all that its config says."""
    with Relay(host.gateway.port) as relay:
        host.worker.configure({"gateway": {"url": relay.url}})
        yield relay
