"""Whether a GPU can be used, found out before any long work."""

import os
import shutil
import subprocess
import sys
import sysconfig
from functools import cache
from importlib.util import find_spec

from ...storage.errors import ResourceError
from .progress import log

WITHOUT_GPU = "or give --device cpu"


def _is_in_task_without_gpu() -> bool:
    """Ray lets a task see every GPU of its node, though they are for the tasks that reserve them."""
    ray = sys.modules.get("ray")
    if ray is None or not ray.is_initialized():
        return False
    return ray.get_runtime_context().worker.mode == ray.WORKER_MODE and not ray.get_gpu_ids()


def _kernel_fault() -> str | None:
    """torch reports a GPU that it has no code for as available, so only running something tells."""
    import torch

    try:
        torch.ones(1, device="cuda").add(1).item()
    except RuntimeError as error:
        if "no kernel image" not in str(error):
            return f"torch cannot use the GPU ({str(error).splitlines()[0]})"
        major, minor = torch.cuda.get_device_capability()
        return (
            f"torch {torch.__version__} has no code for the {torch.cuda.get_device_name()} (sm_{major}{minor}), only "
            f"for {', '.join(torch.cuda.get_arch_list())}. Builds for older GPUs are at pytorch.org"
        )
    return None


def uses_gpu(device: str, flag: str = "--device") -> bool:
    """For a `device` of auto, cpu or cuda. Where the GPU is of no use, auto takes the CPU and cuda is refused."""
    if device == "cpu":
        return False
    import torch

    if _is_in_task_without_gpu():
        fault = "this runs in Ray tasks that reserve no GPU"
    elif not torch.cuda.is_available():
        fault = "torch finds no GPU"
    elif found := _kernel_fault():
        fault = found
        if device == "auto":
            log.warning(f"Running on the CPU, since {fault}.")
    else:
        return True
    if device == "cuda":
        raise ResourceError(f"{flag} cuda was given, but {fault}. To use the CPU, leave the option out.")
    return False


def _python_headers() -> str:
    """Where Triton looks. Debian's own scheme names a folder under /usr/local that does not have them."""
    scheme = sysconfig.get_default_scheme()
    return sysconfig.get_path("include", "posix_prefix" if scheme == "posix_local" else scheme)


@cache
def require_triton() -> None:
    """Triton builds a small C extension when it first runs a kernel."""
    start = "Diffusing on a GPU needs"
    if find_spec("triton") is None:
        raise ResourceError(f"{start} Triton, a part of torch's CUDA builds for Linux. Install it, {WITHOUT_GPU}.")
    compiler = shutil.which(os.environ.get("CC") or shutil.which("gcc") or "clang")
    if compiler is None:
        raise ResourceError(f"{start} a C compiler, for Triton. Install gcc, or name one in CC, {WITHOUT_GPU}.")
    command = [compiler, "-fsyntax-only", f"-I{_python_headers()}", "-xc", "-"]
    trial = subprocess.run(command, input="#include <Python.h>\n", capture_output=True, text=True, check=False)
    if trial.returncode:
        cause = next((line for line in trial.stderr.splitlines() if "error" in line), "it failed")
        raise ResourceError(
            f"{start} Python.h and the C library's headers, for Triton ({compiler}: {cause}). "
            f"Install them (python3-dev and libc6-dev on Debian), {WITHOUT_GPU}."
        )
