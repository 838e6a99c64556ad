"""Compiling functions with Numba, and where the compiled code is kept between runs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import numba
from numba.core.base import BaseContext
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

_PACKAGE = Path(__file__).parents[2]
_IS_CHECKOUT = (_PACKAGE / "pyproject.toml").is_file()
# Numba would keep its files inside the installed package. pip does not remove them, and the folders that are left
# then hide the next editable install.
_CACHE = (_PACKAGE if _IS_CHECKOUT else _PACKAGE.parent) / "__pycache__" / "infomlp"


class _QuickCache(FunctionCache):
    """Numba sets its whole compiler up before it looks in the cache. That takes half a second, and a hit needs none."""

    def load_overload(self, sig: object, target_context: BaseContext) -> object:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)
        return None


def kernel(function: Callable[..., Any], inline: Literal["never", "always"] = "never") -> Any:
    """Compile a function on its first call. It releases the GIL, so threads can run it side by side.

    Arrays are best made outside it: each NumPy function that a kernel calls adds to the time of the first run.
    """
    options: Any = {"nogil": True, "inline": inline, "no_cfunc_wrapper": True, "error_model": "numpy"}
    compiled: Any = numba.njit(**options)(function)
    config: Any = numba.config
    chosen = config.CACHE_DIR
    config.CACHE_DIR = chosen or str(_CACHE)
    try:
        compiled._cache = _QuickCache(function)
    finally:
        config.CACHE_DIR = chosen
    return compiled


def inlined_kernel(function: Callable[..., Any]) -> Any:
    return kernel(function, inline="always")
