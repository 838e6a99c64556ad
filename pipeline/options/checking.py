"""How an option is declared, and how a value is checked against its declaration."""

import difflib
import math
import os
import re
import typing
from collections.abc import Iterable, Mapping
from dataclasses import Field, dataclass, field, fields
from typing import Any, Literal, Self

from ...storage.errors import InputError

KIND_NAMES = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text or a path",
    tuple: "a list with commas",
}
# Paths, each of a file, a folder or a glob. In Python, data frames too.
Inputs = tuple[object, ...]


def option(default: object, help: str, low: float | None = None, high: float | None = None) -> Any:
    return field(default=default, metadata={"help": help, "low": low, "high": high})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def choices(annotation: object) -> tuple[str, ...]:
    if typing.get_origin(annotation) is Literal:
        return typing.get_args(annotation)
    return tuple(choice for part in typing.get_args(annotation) for choice in choices(part))


def base_type(annotation: Any) -> type:
    """int for `int | None`, str for a Literal, tuple for a tuple."""
    if choices(annotation):
        return str
    if typing.get_origin(annotation) is tuple:
        return tuple
    return next(iter(typing.get_args(annotation)), annotation)


def parse_size(size: str | int) -> int:
    found = re.fullmatch(r"(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?", str(size).strip().lower())
    if not found:
        raise InputError(f"--memory {size} is not a size. Write it like 4GiB or 500MB.")
    number, prefix, binary = found.groups()
    return int(float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " "))


def show_size(size: float) -> str:
    return f"{size / 2**30:.1f}GiB" if size >= 2**30 else f"{math.ceil(size / 2**20)}MiB"


@dataclass(frozen=True, kw_only=True)
class Options:
    """Checks each value against its declaration. A list may be given as text with commas."""

    def __post_init__(self) -> None:
        for declared in fields(self):
            value = getattr(self, declared.name)
            if value is not None:
                object.__setattr__(self, declared.name, _checked(declared, value))

    def as_dict(self) -> dict[str, Any]:
        return {declared.name: getattr(self, declared.name) for declared in fields(self)}

    def changed(self) -> dict[str, Any]:
        """The options that are not at their default. Fingerprints take these, so a new option changes none."""
        return {
            declared.name: getattr(self, declared.name)
            for declared in fields(self)
            if getattr(self, declared.name) != declared.default
        }

    def refuse(self, names: Iterable[str], reason: str) -> None:
        """Stop if any of these options was given: it would have no effect."""
        if given := sorted(self.changed().keys() & names):
            raise InputError(f"{flag(given[0])} does not apply {reason}. Leave it out.")

    @classmethod
    def take(cls, given: Mapping[str, object]) -> Self:
        """Build from the keys of `given` that are this class's. None stands for the default."""
        own = {declared.name: given.get(declared.name) for declared in fields(cls)}
        return cls(**{name: value for name, value in own.items() if value is not None})


def as_inputs(value: object) -> Inputs:
    """Paths may hold commas, so several come as a list. A list of records is one table."""
    if not isinstance(value, list | tuple) or (value and isinstance(value[0], Mapping)):
        return (value,)
    return tuple(value)


def _single(kind: type, value: Any) -> object:
    """`value` as a `kind`. It raises where that would change it, as 2.5 would as an int."""
    if kind is str and not isinstance(value, str | int | os.PathLike):
        raise TypeError
    converted = kind(value)
    if kind in (int, bool) and converted != value:
        raise ValueError
    if kind is float and not math.isfinite(converted):
        raise ValueError
    return converted


def _converted(declared: Field, value: Any) -> Any:
    kind = base_type(declared.type)
    try:
        if kind is not tuple:
            return _single(kind, value)
        items = [value] if isinstance(value, str | int) else list(value)
        parts = [part.strip() for item in items for part in str(item).split(",")]
        return tuple(_single(typing.get_args(declared.type)[0], part) for part in parts if part)
    except (TypeError, ValueError, OverflowError):
        wanted = KIND_NAMES[kind]
        raise InputError(f"{flag(declared.name)} must be {wanted}, not {str(value)[:40]!r}.") from None


def _checked(declared: Field, value: object) -> object:
    if declared.type == Inputs:
        return as_inputs(value)
    converted = _converted(declared, value)
    name = flag(declared.name)
    if allowed := choices(declared.type):
        converted = converted.lower()
        if converted not in allowed:
            raise InputError(f"{name} must be one of {', '.join(allowed)}, not {value!r}.")
    low = declared.metadata["low"]
    high = declared.metadata["high"]
    if (low is not None and converted < low) or (high is not None and converted > high):
        span = f"at least {low}" if high is None else f"from {low} to {high}"
        raise InputError(f"{name} must be {span}, not {value}.")
    return converted


def refuse_unknown(given: Iterable[str], *classes: type[Options]) -> None:
    known = [declared.name for cls in classes for declared in fields(cls)]
    if unknown := [name for name in given if name not in known]:
        close = difflib.get_close_matches(unknown[0], known, 1)
        raise InputError(f"There is no option {unknown[0]!r}." + (f" Did you mean {close[0]!r}?" if close else ""))
