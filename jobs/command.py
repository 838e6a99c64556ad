"""What the commands share: flags made from the option classes, output, errors and signals."""

import atexit
import dataclasses
import errno
import gc
import inspect
import json
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Collection
from functools import partial
from typing import Annotated, Any

import typer

from infomlp.pipeline.options import Inputs, Options, base_type, choices, flag
from infomlp.storage.errors import InfoMLPError

RESUMABLE = ("preprocess", "add", "train")
Store = Annotated[str, typer.Argument(help="A feature store: a folder or an s3:// address.")]
ModelFile = Annotated[str, typer.Argument(help="A file that `train` wrote.")]
Input = Annotated[str, typer.Argument(help="A store, a node table, a .npy or a sparse .npz.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an output that is there.")]
Config = Annotated[str | None, typer.Option(help="A JSON file of options, as `tune` writes. Flags override it.")]


def _parameter(declared: dataclasses.Field) -> inspect.Parameter:
    """Every flag defaults to None, so that the library's own default, or a config file, applies."""
    kind, default, text, name = (
        base_type(declared.type),
        declared.default,
        declared.metadata["help"],
        flag(declared.name),
    )
    if kind is bool and default is not False:
        name = f"{name}/--no-{name[2:]}"
    elif default not in (None, ()) and kind is not bool:
        text += f" Default: {default}."
    metavar = "|".join(choices(declared.type)) or (
        "PATH" if declared.type == Inputs else "A,B" if kind is tuple else None
    )
    given: Any = list[str] if kind is tuple else kind
    annotation: Any = Annotated[given | None, typer.Option(name, help=text, metavar=metavar)]
    return inspect.Parameter(declared.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def command(*classes: type[Options], show: Callable[[Any], str], without: Collection[str] = ()) -> Callable:
    """Give a function a flag for each field of `classes`, and print what it returns: through `show`, or as JSON."""

    def decorate(function: Callable[..., Any]) -> Callable[..., None]:
        def wrapper(as_json: bool, **given: Any) -> None:
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, partial(_stop, function.__name__ in RESUMABLE))
            result = function(**{name: value for name, value in given.items() if name in own or value is not None})
            print(json.dumps(result) if as_json else show(result))
            if damaged := result.get("damaged"):
                raise InfoMLPError(
                    f"{len(damaged)} damaged shard(s): {', '.join(damaged)}. Run `preprocess` again to repair them."
                )

        own = {n: p for n, p in inspect.signature(function).parameters.items() if p.kind != p.VAR_KEYWORD}
        declared = {
            field.name: field for cls in classes for field in dataclasses.fields(cls) if field.name not in without
        }
        json_flag = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
        last = inspect.Parameter("as_json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=json_flag)
        parameters = [*own.values(), *map(_parameter, declared.values()), last]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        wrapper.__name__, wrapper.__doc__ = function.__name__, function.__doc__
        return wrapper

    return decorate


def _stop(resumes: bool, number: int, frame: Any) -> None:
    """Unwind, so that drafts are removed and a local Ray stops. A task that is deep in its work is not waited for."""
    print(
        "Stopped." + (" The same command carries on from the finished work." if resumes else ""),
        file=sys.stderr,
        flush=True,
    )
    deadline = threading.Timer(10, os._exit, [128 + number])
    deadline.daemon = True
    deadline.start()
    raise SystemExit(128 + number)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"infomlp {version('infomlp')}")
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    pass


def run(*commands: Callable[..., None]) -> None:
    about = "Node classification on large graphs, with an MLP that needs no graph to predict."
    app = typer.Typer(
        help=about, rich_markup_mode=None, pretty_exceptions_enable=False, add_completion=False, no_args_is_help=True
    )
    if len(commands) > 1:
        app.callback()(_options)
    for function in commands:
        app.command()(function)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    log = logging.getLogger("infomlp")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    # Imports make many objects and no garbage. Searching them for cycles, now and again at exit, costs 0.3 s.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        app()
    except MemoryError:
        sys.exit("Error: this machine ran out of memory. Give a --memory below what it has free, or use a larger one.")
    except (InfoMLPError, OSError) as error:
        full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        sys.exit(f"Error: {error}" + (". Free some disk, and run the same command again." if full else ""))
