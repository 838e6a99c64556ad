"""Running the `sh` and `python` blocks of the docs."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import forking
from helpers import ROOT, cli

DEMO = ["demo", "--out", "demo"]
WITH_WHOLE_TRAINING = "tutorial.md"  # on the other pages, a `train` that sets no length is cut short
PLAIN_COMMAND = re.compile(r"infomlp [^$&|<>*;]*")


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.M | re.S)


def run_python(code, folder, environment):
    done = forking.python("-c", code, cwd=folder, env=environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_shell(code, folder, environment, demo, training):
    """A block of nothing but our own commands needs no shell, and so no new import of torch for each."""
    lines = code.replace("\\\n", " ").splitlines()
    if not all(PLAIN_COMMAND.fullmatch(line) for line in lines):
        return subprocess.check_output(["bash", "-ec", code], cwd=folder, env=environment, text=True)
    printed = ""
    for line in lines:
        words = shlex.split(line, comments=True)[1:]
        if words == DEMO:
            shutil.copytree(demo, folder / "demo")
            continue
        if words[0] == "train" and {"--epochs", "--config"}.isdisjoint(words):
            words += training
        printed += cli(*words, cwd=folder, env=environment).stdout
    return printed


def run_page(page, folder, demo=None, **variables):
    """Run a page's blocks in turn, in a folder that looks like the checkout. Returns what each printed.

    Several pages start with `infomlp demo --out demo`. They get a copy of `demo`, which that command made once.
    """
    for name in ("docs", "jobs"):
        (folder / name).symlink_to(ROOT / name)
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", **variables}
    training = [] if page.name == WITH_WHOLE_TRAINING else ["--epochs", "20"]
    return [
        run_shell(code, folder, environment, demo, training) if kind == "sh" else run_python(code, folder, environment)
        for kind, code in blocks(page)
    ]
