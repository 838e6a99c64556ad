"""The files that deploy the project agree with its code, and with the Ray that is installed."""

import json
import re
import shlex
import tomllib

import pytest
import typer
import yaml
from helpers import ROOT
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from infomlp.jobs import cli
from infomlp.pipeline.serving.access import TOKEN_VARIABLE


def load(name):
    return yaml.safe_load((ROOT / name).read_text())


def parse(name, words):
    """The options that one of our commands would get. It raises if they are wrong."""
    app = typer.Typer(add_completion=False)
    app.command()(getattr(cli, name))
    return typer.main.get_command(app).make_context(name, words).params


@pytest.fixture
def pins():
    lines = (ROOT / "docker/requirements.txt").read_text().splitlines()
    return dict(line.split("==") for line in lines if not line.startswith("#"))


def test_the_images_pin_every_dependency_within_its_range(pins):
    needed = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    unmet = [need.name for need in needed if pins.get(canonicalize_name(need.name), "0") not in need.specifier]
    assert unmet == ["torch"]  # each target installs its own


def test_the_ray_job_trains_on_the_store_that_it_makes(pins):
    job = load("docker/rayjob.yaml")["spec"]
    _, _, script = shlex.split(job["entrypoint"])
    first, second = map(shlex.split, script.split("&&"))
    assert [first[1], second[1]] == ["/opt/jobs/preprocess.py", "/opt/jobs/train.py"]
    preprocess, train = parse("preprocess", first[2:]), parse("train", second[2:])
    assert preprocess["out"] == train["store"]
    cluster = job["rayClusterSpec"]
    assert preprocess["machines"] == cluster["workerGroupSpecs"][0]["maxReplicas"]
    assert cluster["rayVersion"] == pins["ray"]


def test_compose_builds_once_and_its_commands_parse():
    from ray.scripts.scripts import start

    services = load("docker/compose.yaml")["services"]
    assert [name for name, service in services.items() if "build" in service] == ["head"]
    for name in ("head", "worker"):
        fixed = services[name]["command"].partition("${")[0]
        assert start.make_context("start", shlex.split(fixed)[2:]).params["block"]
        assert services[name]["shm_size"] == services[name]["mem_limit"]
    assert parse("train", shlex.split(services["train"]["command"])[2:])["out"] == "/data/model"


def test_the_light_install_is_a_part_of_the_whole_one():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert set(project["dependency-groups"]["light"]) < set(project["project"]["dependencies"])


def test_the_serve_image_has_a_command_that_parses_and_compose_gives_it_a_token():
    stage = (ROOT / "docker/Dockerfile").read_text().partition("AS serve\n")[2]
    words = json.loads(re.search(r"^CMD (.*)", stage, re.M)[1])
    service = load("docker/compose.serve.yaml")["services"]["serve"]
    assert service["ports"][0].endswith(f":{parse('serve', words[2:])['port']}")
    assert TOKEN_VARIABLE in service["environment"]


def test_ray_accepts_the_runtime_environment():
    from ray.runtime_env import RuntimeEnv

    environment = RuntimeEnv(**load("jobs/runtime-env.yaml"))
    assert environment["config"]["setup_timeout_seconds"] > 600
    assert "--no-binary=ray" in environment.pip_config()["pip_install_options"]
