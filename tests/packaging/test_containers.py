"""The image, built without a daemon, and the Compose and Kubernetes files that run it."""

import json
import os
import re
import shutil
import sys
import time
from pathlib import Path

import pytest
import yaml

from conftest import (
    CONTAINERFILE,
    FULL,
    PACKAGING,
    SOURCE,
    background,
    embedded_files,
    run,
    wait_until,
)

STATE = "/home/node/.openclaw"


class Image:
    """The unpacked root, entered as the image's user with the image's environment."""

    def __init__(self, bundle):
        self.root = bundle / "rootfs"
        self.process = json.loads((bundle / "config.json").read_text())["process"]
        self.files = sorted(str(file.relative_to(self.root)) for file in self.root.rglob("*"))
        self.state = self.root / STATE.lstrip("/")

    def mount_empty_volume(self):
        shutil.rmtree(self.state, ignore_errors=True)
        self.state.mkdir(parents=True)
        os.chown(self.state, 1000, 1000)

    def command(self, *args, zone="UTC"):
        user = "{uid}:{gid}".format(**self.process["user"])
        enter = [
            shutil.which("chroot"),
            f"--userspec={user}",
            self.root,
            *self.process["args"],
        ]
        return [
            "unshare",
            "--net",
            "env",
            "-i",
            *self.process["env"],
            f"TZ={zone}",
            *enter,
            *args,
        ]


@pytest.fixture(scope="module")
def unpacked(binary, tmp_path_factory):
    work = tmp_path_factory.mktemp("image")
    (work / "built").mkdir()
    shutil.copy(binary, work / "built/sessionwarden")
    buildah = [
        "buildah",
        "--storage-driver=vfs",
        f"--root={work}/store",
        f"--runroot={work}/run",
    ]
    # The binary stands in for the first stage, so nothing is pulled.
    last_stage = "FROM scratch" + CONTAINERFILE.read_text().split("FROM scratch")[1]
    (work / "Containerfile").write_text(last_stage)
    flags = [
        "--pull-never",
        "--isolation=chroot",
        f"--build-context=build={work}/built",
    ]
    run(
        *buildah,
        "build",
        *flags,
        "--file",
        work / "Containerfile",
        "--tag=worker",
        work / "built",
    )
    run(*buildah, "push", "worker", f"oci:{work}/oci:worker")
    run("umoci", "unpack", "--image", f"{work}/oci:worker", work / "bundle")
    image = Image(work / "bundle")
    if not FULL:
        # A binary from a plain `cargo build` needs its libraries. The static one gets none.
        for library in re.findall(r"(/\S+) \(0x", run("sh", "-c", 'ldd "$0" || true', binary)):
            run("install", "-D", library, f"{image.root}{library}")
    yield image
    shutil.rmtree(work)


@pytest.fixture
def image(unpacked):
    unpacked.mount_empty_volume()
    return unpacked


def test_the_image_holds_only_the_binary_and_is_not_root(image):
    assert image.files == ["sessionwarden"]
    assert (image.process["user"]["uid"], image.process["user"]["gid"]) == (1000, 1000)


def test_a_pass_keeps_to_tz_without_zone_files(image):
    def worker(*args):
        return run(*image.command(*args, zone="Asia/Kathmandu"))

    message = {
        "channel": "telegram",
        "peer": {"kind": "direct", "id": "1"},
        "text": "hi",
    }
    message["timestamp"] = int(time.time()) - 2 * 86_400
    worker("--run-once")
    (image.state / "sessionwarden/spool/new/1.json").write_text(json.dumps(message))
    worker("--run-once")
    assert (image.state / "agents/main/agent/openclaw-agent.sqlite").stat().st_uid == 1000
    assert "reset" in [row["action"] for row in json.loads(worker("history", "--json"))["history"]]

    worker("send", "--channel", "telegram", "--peer", "1", "again")
    worker("--run-once")
    due = json.loads(worker("explain", "--json"))["sessions"][0]["reset"]["dueAt"]
    assert time.gmtime(due / 1000)[3:5] == (22, 15), "04:00 at UTC+05:45"


def assert_waits_for_its_gateway(image, args, log):
    run(*image.command("send", "--channel", "telegram", "--peer", "1", "hi"))
    with background(image.command(*args), log) as daemon:
        wait_until(
            lambda: "they wait for the gateway" in log.read_text(),
            "a look at the spool",
        )
        daemon.terminate()
        assert daemon.wait(60) == 0
    assert all(json.loads(line)["level"] for line in log.read_text().splitlines())
    assert len(list(image.state.glob("sessionwarden/spool/new/*"))) == 1
    assert not (image.state / "agents").exists()


def assert_writes_the_plugin(image, args):
    image.mount_empty_volume()
    # A gateway must start whatever is wrong with the worker's config.
    (image.state / "sessionwarden").mkdir()
    (image.state / "sessionwarden/config.json5").write_text("broken")
    run(*image.command(*args))
    written = image.state / "extensions/sessionwarden"
    files = {file.name: file.read_bytes() for file in written.glob("[!.]*")}
    assert files == {file.name: file.read_bytes() for file in (SOURCE / "plugin").iterdir()}
    for path in (written, *written.iterdir()):
        assert (path.stat().st_uid, path.stat().st_mode & 0o022) == (1000, 0)


def test_the_build_context_holds_every_folder_that_the_code_embeds():
    embedded = {file.relative_to(SOURCE).parts[0] for file in embedded_files(SOURCE)}
    assert "plugin" in embedded
    for folder in embedded:
        assert f"!{folder}" in (SOURCE / ".dockerignore").read_text().splitlines()
        assert f"COPY {folder} {folder}" in CONTAINERFILE.read_text().splitlines()


def test_the_compose_sidecar(image, tmp_path):
    gateway = tmp_path / "docker-compose.yml"
    gateway.write_text("services: {openclaw-gateway: {image: gateway}}")
    (tmp_path / ".env").write_text(
        "OPENCLAW_GATEWAY_PASSWORD=made-up\nOPENCLAW_STATE_DIR=/srv/state"
    )
    files = ["-f", gateway, "-f", PACKAGING / "container/compose.yaml"]
    settings = os.environ | {
        "OPENCLAW_CONFIG_DIR": "/srv/state",
        "OPENCLAW_TZ": "Asia/Tokyo",
    }
    services = yaml.safe_load(run("docker-compose", *files, "config", env=settings))["services"]
    sidecar = services["sessionwarden"]
    assert sidecar["network_mode"] == "service:openclaw-gateway"
    assert sidecar["environment"]["TZ"] == "Asia/Tokyo"
    assert sidecar["environment"]["OPENCLAW_GATEWAY_PASSWORD"] == "made-up"
    assert sidecar["environment"]["OPENCLAW_STATE_DIR"] == STATE
    assert [(v["source"], v["target"]) for v in sidecar["volumes"]] == [("/srv/state", STATE)]
    assert_waits_for_its_gateway(image, sidecar["command"], tmp_path / "log")

    step, gateway = services["sessionwarden-plugin"], services["openclaw-gateway"]
    for field in ("image", "user", "volumes"):
        assert step[field] == sidecar[field]
    assert gateway["depends_on"] == {
        "sessionwarden-plugin": {
            "condition": "service_completed_successfully",
            "required": False,
        }
    }
    assert gateway["labels"] == {"sessionwarden.image": step["image"]}
    assert_writes_the_plugin(image, step["command"])


def validate(text, tmp_path, code=0):
    (tmp_path / "built.yaml").write_text(text)
    validator = Path(sys.executable).with_name("kubernetes-validate")
    return run(validator, "--strict", tmp_path / "built.yaml", code=code)


def kustomize(folder, tmp_path):
    text = run("kustomize", "build", folder)
    assert "passed for resource" in validate(text, tmp_path)
    return list(yaml.safe_load_all(text))


def test_the_kubernetes_sidecar(image, tmp_path):
    [stateful_set] = kustomize(PACKAGING / "kubernetes/example", tmp_path)
    gateway, sidecar = stateful_set["spec"]["template"]["spec"]["containers"]
    original = yaml.safe_load((PACKAGING / "kubernetes/example/gateway.yaml").read_text())
    assert [gateway] == original["spec"]["template"]["spec"]["containers"]
    for field in ("env", "volumeMounts", "securityContext"):
        assert sidecar[field] == gateway[field]
    assert "readinessProbe" not in sidecar
    assert sidecar["command"] == image.process["args"]
    assert_waits_for_its_gateway(image, sidecar["args"], tmp_path / "log")
    validate(yaml.dump(stateful_set).replace("livenessProbe", "livenesProbe"), tmp_path, None)

    [step] = stateful_set["spec"]["template"]["spec"]["initContainers"]
    for field in ("image", "command", "env", "volumeMounts", "securityContext"):
        assert step[field] == sidecar[field]
    # The schema allows these, but a cluster refuses them on an init container.
    assert not {"livenessProbe", "readinessProbe", "startupProbe", "lifecycle"} & set(step)
    assert_writes_the_plugin(image, step["args"])


def test_the_component_fits_a_bare_deployment_and_leaves_others_alone(tmp_path):
    def workload(kind, name, labels):
        pod = {"spec": {"containers": [{"name": name, "image": name}]}}
        spec = {"selector": {"matchLabels": {"app": name}}, "template": pod}
        metadata = {"name": name, "labels": labels}
        return {
            "apiVersion": "apps/v1",
            "kind": kind,
            "metadata": metadata,
            "spec": spec,
        }

    gateway = workload("Deployment", "gateway", {"sessionwarden": "sidecar"})
    prepared = workload("Deployment", "prepared", {"sessionwarden": "sidecar"})
    prepared["spec"]["template"]["spec"]["initContainers"] = [{"name": "chown", "image": "chown"}]
    workloads = [gateway, prepared, workload("StatefulSet", "db", {})]
    (tmp_path / "all.yaml").write_text(yaml.dump_all(workloads))
    shutil.copytree(PACKAGING / "kubernetes/sidecar", tmp_path / "sidecar")
    (tmp_path / "kustomization.yaml").write_text("resources: [all.yaml]\ncomponents: [sidecar]")
    pods = [item["spec"]["template"]["spec"] for item in kustomize(tmp_path, tmp_path)]
    names = [
        [[item["name"] for item in pod.get(kind, [])] for kind in ("containers", "initContainers")]
        for pod in pods
    ]
    assert sorted(names) == [
        [["db"], []],
        [["gateway", "sessionwarden"], ["sessionwarden-plugin"]],
        [["prepared", "sessionwarden"], ["chown", "sessionwarden-plugin"]],
    ]


def test_the_cronjob(image, tmp_path):
    [cronjob] = kustomize(PACKAGING / "kubernetes/cronjob", tmp_path)
    assert cronjob["spec"]["concurrencyPolicy"] == "Forbid"
    pod = cronjob["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    [container], [step] = pod["containers"], pod["initContainers"]
    assert [mount["mountPath"] for mount in container["volumeMounts"]] == [STATE]
    run(*image.command(*container["args"]))
    assert (image.state / "sessionwarden/journal.sqlite").exists()
    for field in ("image", "volumeMounts", "securityContext"):
        assert step[field] == container[field]
    assert_writes_the_plugin(image, step["args"])


def test_every_file_names_this_version_of_the_image(binary):
    files = [file for file in PACKAGING.rglob("*") if file.is_file()]
    tags = {
        tag for file in files for tag in re.findall(r"sessionwarden:([\d.]+)", file.read_text())
    }
    assert tags == {run(binary, "--version").split()[1]}
