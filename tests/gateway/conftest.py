import contextlib

import pytest

from harness.host import Host
from harness.releases import V7, V8


@pytest.fixture
def new_host(tmp_path_factory):
    """`new_host(release, config=None, telegram=False, plugin=False)` makes a `Host` for one test.

    To share a gateway between tests, open a `Host` in a module-scoped fixture instead.
    """
    with contextlib.ExitStack() as hosts:

        def make(release, config=None, telegram=False, plugin=False):
            home = tmp_path_factory.mktemp(release)
            return hosts.enter_context(Host(home, release, config, telegram, plugin))

        yield make


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Shows the end of the logs of a failed test's `host`."""
    report = yield
    host = getattr(item, "funcargs", {}).get("host")
    if report.failed and isinstance(host, Host):
        report.sections.append(("gateway log", host.gateway.log[-4000:]))
        report.sections.append(("worker log", host.worker.log[-4000:]))
    return report


def pytest_addoption(parser):
    parser.addoption(
        "--thorough",
        action="store_true",
        help="also run the tests marked `long`, and those marked `thorough` on the older releases",
    )


# `.ci/run` runs these beside the others. They start no gateway, but for the one that is named.
WITHOUT_GATEWAY = ("test_faults.py", "test_manual.py", "test_sequences.py")
STARTS_ONE = "test_random_kills_lose_nothing"


def pytest_itemcollected(item):
    if item.path.name in WITHOUT_GATEWAY and item.name != STARTS_ONE:
        item.add_marker("no_gateway")


def pytest_collection_modifyitems(config, items):
    def is_left_out(item):
        params = item.callspec.params.values() if hasattr(item, "callspec") else ()
        is_older = V7 in params or V8 in params
        return item.get_closest_marker("long") or (item.get_closest_marker("thorough") and is_older)

    if not config.getoption("--thorough"):
        config.hook.pytest_deselected(items=[item for item in items if is_left_out(item)])
        items[:] = [item for item in items if not is_left_out(item)]
