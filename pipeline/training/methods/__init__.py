"""The methods. Each file here is one: its name is the value of `--method`, and it defines `METHOD`."""

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING

from ....storage.errors import InputError

if TYPE_CHECKING:
    from ..method import Method


def method_names() -> list[str]:
    """This imports none of them, so `--help` loads no torch."""
    return sorted(module.name for module in pkgutil.iter_modules(__path__))


def find_method(name: str) -> "Method":
    if name not in method_names():
        raise InputError(f"--method must be one of {', '.join(method_names())}, not {name!r}.")
    return import_module(f"{__name__}.{name}").METHOD
