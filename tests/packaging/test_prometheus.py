"""The metrics and alert rules, judged by Prometheus's own tools."""

import json
import re
import socket
import urllib.request

import pytest

from conftest import PACKAGING, SOURCE, background, run, wait_until

ALERTS = PACKAGING / "prometheus/alerts.yaml"


@pytest.fixture(scope="module")
def text_file(binary, tmp_path_factory):
    home = tmp_path_factory.mktemp("metrics")
    environment = {"HOME": home, "TMPDIR": home}
    state = json.loads(run(binary, "demo", "--json", env=environment))["stateDir"]
    run(
        binary,
        "--state-dir",
        state,
        "--run-once",
        "--metrics-file",
        home / "m.prom",
        env=environment,
    )
    return home / "m.prom"


def names(text):
    return set(re.findall(r"sessionwarden_[a-z_]+", text))


def test_promtool_accepts_the_metrics(text_file):
    assert "sessionwarden_actions_total{" in text_file.read_text()
    run("promtool", "check", "metrics", input=text_file.read_text())


def test_node_exporter_serves_the_text_file(text_file, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    flags = ["--collector.disable-defaults", "--collector.textfile"]
    flags += [
        f"--collector.textfile.directory={text_file.parent}",
        f"--web.listen-address={address}",
    ]
    with background(["prometheus-node-exporter", *flags], tmp_path / "log"):
        wait_until(lambda: "TLS is disabled" in (tmp_path / "log").read_text(), "node_exporter")
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        served = direct.open(f"http://{address}/metrics").read().decode()
    assert "node_textfile_scrape_error 0" in served
    assert names(served) == names(text_file.read_text())


def test_the_alert_rules_pass_their_tests():
    run("promtool", "check", "rules", ALERTS)
    run("promtool", "test", "rules", ALERTS.with_name("alerts.test.yaml"))


def test_the_alerts_and_the_manual_name_the_real_metrics(text_file):
    real = names(text_file.read_text())
    assert names(ALERTS.read_text()) <= real
    assert names((SOURCE / "docs/reference/monitoring.md").read_text()) == real
