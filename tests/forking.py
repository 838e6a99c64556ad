"""New processes that start at once: each is a fork of one that has already imported torch and the package.

A test of what a process imports, or of its memory, needs `subprocess` instead.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

multiprocessing.set_forkserver_preload(["preloading"])


def _become_python(words, folder, environment, outputs):
    for descriptor, file in enumerate(outputs, start=1):
        os.dup2(os.open(file, os.O_WRONLY), descriptor)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    match words:
        case ["-c", code, *arguments]:
            sys.argv = ["-c", *arguments]
            exec(code, {"__name__": "__main__"})
        case [script, *_]:
            sys.argv = words
            sys.path.insert(0, str(Path(script).parent))
            runpy.run_path(script, run_name="__main__")


def python(*words, cwd=".", env=None, timeout=None):
    """Like `subprocess.run` of `python -c CODE ...` or `python SCRIPT ...`, with the output captured as text."""
    words = [str(word) for word in words]
    with tempfile.NamedTemporaryFile("r") as stdout, tempfile.NamedTemporaryFile("r") as stderr:
        given = words, os.path.abspath(cwd), dict(env or os.environ), (stdout.name, stderr.name)
        process = multiprocessing.get_context("forkserver").Process(target=_become_python, args=given)
        process.start()
        try:
            process.join(timeout)
            if process.is_alive():
                raise subprocess.TimeoutExpired(words, timeout)
        finally:
            process.kill()
        return subprocess.CompletedProcess(words, process.exitcode, stdout.read(), stderr.read())
