"""Compiling functions with Numba, and where the compiled code is kept between runs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import numba

_PACKAGE = Path(__file__).parents[2]
_IS_CHECKOUT = (_PACKAGE / "pyproject.toml").is_file()
# Numba would keep its files inside the installed package. pip does not remove them, and the folders that are left
# then hide the next editable install.
_CACHE = (_PACKAGE if _IS_CHECKOUT else _PACKAGE.parent) / "__pycache__" / "infomlp"


def kernel(function: Callable[..., Any], inline: Literal["never", "always"] = "never") -> Any:
    """Compile a function on its first call. It releases the GIL, so threads can run it side by side."""
    config: Any = numba.config
    chosen = config.CACHE_DIR
    config.CACHE_DIR = chosen or str(_CACHE)
    try:
        return numba.njit(nogil=True, cache=True, inline=inline, no_cfunc_wrapper=True, error_model="numpy")(function)
    finally:
        config.CACHE_DIR = chosen


def inlined_kernel(function: Callable[..., Any]) -> Any:
    return kernel(function, inline="always")
