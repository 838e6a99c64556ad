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
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.abc import MetaPathFinder
from types import FrameType
from typing import Annotated, Any

import typer

from infomlp.pipeline.options import COMMANDS, Inputs, base_type, choices, flag, options_of
from infomlp.pipeline.training.methods import method_names
from infomlp.storage.errors import InfoMLPError

ABOUT = "Node classification on large graphs, with MLPs that use a node's edges where it has any."
RESUMABLE = ("preprocess", "update", "add", "train")
STOP_SECONDS = 10  # how long a stopped job may take to unwind
DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

Command = Callable[..., None]
Store = Annotated[str, typer.Argument(help="A feature store: a folder or an s3:// address.")]
ModelFile = Annotated[str, typer.Argument(help="A file that `train` wrote.")]
Input = Annotated[list[str], typer.Argument(help="A store, a .npy, a sparse .npz, or one or more node tables.")]
StoreOfEdges = Annotated[
    str | None, typer.Option(help="The model's store, which holds the nodes that --edges lead to.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an output that is there.")]
Config = Annotated[str | None, typer.Option(help="A JSON file of options, as `tune` writes. Flags override it.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def _placeholder(declared: dataclasses.Field) -> str | None:
    """What `--help` shows for the flag's value."""
    if declared.name == "method":
        return "|".join(method_names())
    if declared.type == Inputs:
        return "PATH"
    if base_type(declared.type) is tuple:
        return "A,B"
    return "|".join(choices(declared.type)) or None


def _parameter(declared: dataclasses.Field) -> inspect.Parameter:
    """Every flag defaults to None, so that the library's own default, or a config file, applies."""
    kind = base_type(declared.type)
    name = flag(declared.name)
    text = declared.metadata["help"]
    if kind is bool and declared.default is not False:
        name = f"{name}/--no-{name[2:]}"
    elif kind is not bool and declared.default not in (None, ()):
        text += f" Default: {declared.default}."
    given: Any = list[str] if kind is tuple else kind
    annotation = Annotated[given | None, typer.Option(name, help=text, metavar=_placeholder(declared))]
    return inspect.Parameter(declared.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _stop(resumes: bool, number: int, frame: FrameType | None) -> None:
    """Unwind, so that drafts are removed and a local Ray stops. A task that is deep in its work is not waited for."""
    advice = " The same command carries on from the finished work." if resumes else ""
    print(f"Stopped.{advice}", file=sys.stderr, flush=True)
    status = 128 + number  # as a shell reports a signal
    deadline = threading.Timer(STOP_SECONDS, os._exit, [status])
    deadline.daemon = True
    deadline.start()
    raise SystemExit(status)


def command[Result: Mapping[str, object]](
    show: Callable[[Result], str], failure: Callable[[Result], str | None] = lambda result: None
) -> Callable[[Callable[..., Result]], Command]:
    """Give a function the flags of the call of its name, and print what it returns: through `show`, or as JSON.

    If `failure` finds fault with the result, the command then ends with that error.
    """

    def decorate(function: Callable[..., Result]) -> Command:
        name = function.__name__
        own = [one for one in inspect.signature(function).parameters.values() if one.kind != one.VAR_KEYWORD]
        own_names = {parameter.name for parameter in own}

        def wrapper(as_json: bool, **given: object) -> None:
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, partial(_stop, name in RESUMABLE))
            _keep_pandas_out()
            result = function(**{key: value for key, value in given.items() if key in own_names or value is not None})
            print(json.dumps(result) if as_json else show(result))
            if error := failure(result):
                raise InfoMLPError(error)

        flags = [_parameter(declared) for declared in options_of(name)] if name in COMMANDS else []
        json_flag = inspect.Parameter("as_json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=AsJson)
        parameters = [*own, *flags, json_flag]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        wrapper.__name__ = name
        wrapper.__doc__ = function.__doc__
        return wrapper

    return decorate


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"infomlp {version('infomlp')}")
        raise typer.Exit


def _shared_flags(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    pass


def application(commands: Sequence[Command]) -> typer.Typer:
    app = typer.Typer(
        help=ABOUT, rich_markup_mode=None, pretty_exceptions_enable=False, add_completion=False, no_args_is_help=True
    )
    if len(commands) > 1:
        app.callback()(_shared_flags)
    for function in commands:
        app.command()(function)
    return app


class _NoPandas(MetaPathFinder):
    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def _keep_pandas_out() -> None:
    """Arrow imports pandas with its first array, if it is installed, which takes 0.4 s. It looks for it only once."""
    import pyarrow as pa

    sys.meta_path.insert(0, _NoPandas())
    pa.array([])
    del sys.meta_path[0]


def _prepare_process() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    log = logging.getLogger("infomlp")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    # Imports make many objects and no garbage. Searching them for cycles, now and again at exit, costs 0.3 s.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def run(*commands: Command) -> None:
    _prepare_process()
    try:
        application(commands)()
    except MemoryError:
        sys.exit("Error: this machine ran out of memory. Give a --memory below what it has free, or use a larger one.")
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        sys.exit(
            f"Error: this needs {package}, which is not installed. If this is the light install, get the whole one: "
            "run `pip install .` in the checkout."
        )
    except (InfoMLPError, OSError) as error:
        is_full = isinstance(error, OSError) and error.errno in DISK_FULL
        advice = ". Free some disk, and run the same command again." if is_full else ""
        sys.exit(f"Error: {error}{advice}")
