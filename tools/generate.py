"""Write pipeline/keywords.py and docs/options.md from pipeline/options/. Run it after changing an option."""

import dataclasses
import typing
from pathlib import Path

from infomlp.pipeline import options

ROOT = Path(__file__).parent.parent
KEYWORDS_TOP = '''"""The options of each public call, as types that an editor completes and mypy checks.

`python tools/generate.py` writes this file from `options/`, which says what each option means.
"""

from collections.abc import Sequence
from typing import Literal, TypedDict

from .options import TableInput
'''
PAGE_TOP = """# Options

A command takes these as flags, and its Python call as keywords: `--max-k 5` is `max_k=5`. A list is written
with commas, or may be repeated. With `--json`, a command prints what the Python call returns.

Where the default is blank, the meaning says what happens without the option. Training's blank defaults depend on the
method and the store, and a saved model records the values that it took.

`python tools/generate.py` writes this page from the code.
"""


def python_type(declared):
    """What a caller may pass, which is wider than what the option holds once it is checked."""
    kind = options.base_type(declared.type)
    if declared.type == options.Inputs:
        return "TableInput | Sequence[TableInput]"
    if choices := options.choices(declared.type):
        return "Literal[" + ", ".join(f'"{choice}"' for choice in choices) + "]"
    if kind is tuple:
        item = typing.get_args(declared.type)[0]
        return "str | Sequence[float]" if item is float else "str | int | Sequence[str | int]"
    return "str | int" if declared.name == "memory" or declared.name.endswith("_column") else kind.__name__


def keywords():
    parts = [KEYWORDS_TOP]
    for command in options.COMMANDS:
        parts.append(f"\nclass {command.title()}Options(TypedDict, total=False):")
        parts += [f"    {declared.name}: {python_type(declared)} | None" for declared in options.options_of(command)]
        parts.append("")
    return "\n".join(parts)


def _row(declared):
    default = declared.default
    flag = options.flag(declared.name)
    if default is True:
        flag = f"{flag}`, `--no-{flag[2:]}"
    shown = {None: "", (): ""}.get(default, default) if not isinstance(default, bool) else ("off", "on")[default]
    meaning = declared.metadata["help"]
    if choices := options.choices(declared.type):
        meaning += " One of " + ", ".join(f"`{choice}`" for choice in choices) + "."
    return f"| `{flag}` | {shown} | {meaning} |"


def _argument_rows(command, declared):
    """The flags that a command has beside its option classes."""
    known = {options.flag(field.name) for field in declared}
    for parameter in command.params:
        flag = parameter.opts[0]
        if flag.startswith("--") and flag not in {*known, "--json"}:
            default = "required" if parameter.required else parameter.default
            shown = "off" if default is False else default or ""
            yield f"| `{flag}` | {shown} | {parameter.help} |"


def page():
    import typer

    from infomlp.jobs import cli
    from infomlp.jobs.command import application

    parts = [PAGE_TOP]
    for name, command in typer.main.get_command(application(cli.COMMANDS)).commands.items():
        declared: list[dataclasses.Field] = options.options_of(name) if name in options.COMMANDS else []
        parts += [f"## {name}\n", f"{command.help}\n"]
        if rows := [*_argument_rows(command, declared), *map(_row, declared)]:
            parts += ["| Option | Default | Meaning |", "|---|---|---|", *rows, ""]
    return "\n".join(parts)


FILES = {"pipeline/keywords.py": keywords, "docs/options.md": page}

if __name__ == "__main__":
    for name, make in FILES.items():
        (ROOT / name).write_text(make())
