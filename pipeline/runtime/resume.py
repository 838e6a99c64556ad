"""Resumable tasks. A finished task leaves a marker with its result and the checksums of its files.

A result is a dict that JSON can hold. Two of its keys, both optional, are checked before it is trusted again:

- `files` has the checksum of each file that the result depends on. If one differs, the task runs again.
- `panels` has such checksums for each output of a pass. Panels are deleted as their sets are finished, so a missing
  one takes only that output out of the result.
"""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TypedDict

from ...storage.checksums import file_checksum, fingerprint
from ...storage.location import Location
from ...storage.manifest import Json, Shard, ShardEntry
from .runner import Needs, Runner
from .scratch import discard


class WrittenShard(TypedDict):
    """The result of a task that writes one shard."""

    shard: ShardEntry
    files: dict[str, str]


def shard_result(shard: Shard) -> WrittenShard:
    return {"shard": shard.entry(), "files": {shard.file: shard.checksum}}


def _marker(work: Location, key: str) -> Location:
    return work / f"markers/{key}.done"


def _write_marker[Result: Mapping[str, object]](work: Location, key: str, result: Result) -> Result:
    """Returns the result as a resumed run would read it, with lists for tuples."""
    saved = json.loads(json.dumps(result))
    _marker(work, key).write(json.dumps([fingerprint(saved), saved]).encode())
    return saved


def _run_and_mark[Result: Mapping[str, object]](
    work: Location, key: str, function: Callable[..., Result], *arguments: object
) -> Result:
    return _write_marker(work, key, function(*arguments))


def _is_sound(work: Location, store: Location, name: str, checksum: str) -> bool:
    if file_checksum(work / name) == checksum:
        return True
    # A commit that was cut short has moved some shards into the store already. A bad copy must not follow them.
    (work / name).delete()
    return file_checksum(store / name) == checksum


def _read_marker(work: Location, store: Location, key: str) -> Json | None:
    """A task's result, or None if the marker or one of its files is damaged."""
    try:
        expected, result = json.loads(_marker(work, key).read())
    except ValueError:
        return None
    if expected != fingerprint(result):
        return None
    for name, checksum in result.get("files", {}).items():
        if not _is_sound(work, store, name, checksum):
            return None
    for output, files in list(result.get("panels", {}).items()):
        if any(file_checksum(work / name) != checksum for name, checksum in files.items()):
            del result["panels"][output]
    return result


class Ledger:
    """Which of a job's tasks are finished, each under a key, and their results. It runs only the others."""

    def __init__(self, runner: Runner, work: Location, store: Location) -> None:
        self.runner = runner
        self.work = work
        self.store = store
        self._unchecked = set((work / "markers").files())
        self._results: Json = {}

    def finished(self, keys: Iterable[str]) -> bool:
        """Whether all these tasks are done. An earlier run's marker is checked the first time that it is asked for."""
        unknown = [key for key in keys if key not in self._results]
        marked = [key for key in unknown if _marker(self.work, key) in self._unchecked]
        if marked:
            self._unchecked -= {_marker(self.work, key) for key in marked}
            calls = [partial(_read_marker, self.work, self.store, key) for key in marked]
            for key, result in zip(marked, self.runner.map("Checking finished work", calls)):
                if result is not None:
                    self._results[key] = result
        return all(key in self._results for key in unknown)

    def result[Result: Mapping[str, object]](self, key: str, shape: type[Result]) -> Result:
        """The result of a finished task. `shape` names its type."""
        return self._results[key]

    def results[Result: Mapping[str, object]](self, keys: Iterable[str], shape: type[Result]) -> list[Result]:
        return [self.result(key, shape) for key in keys]

    def shards(self, keys: Iterable[str]) -> list[Shard]:
        """The shards that finished tasks wrote."""
        return [Shard(**result["shard"]) for result in self.results(keys, WrittenShard)]

    def located(self, shard: Shard) -> tuple[Location, Shard]:
        """With its folder: the store, if this is a repair or a commit was cut short after moving it."""
        return self.work if (self.work / shard.file).is_file() else self.store, shard

    def run[Result: Mapping[str, object]](
        self, title: str, keys: Sequence[str], calls: Sequence[partial[Result]], needs: Needs
    ) -> list[Result]:
        """Run those of `calls` whose keys are not finished. Returns the results of all, in order."""
        if not self.finished(keys):
            left = {key: call for key, call in zip(keys, calls, strict=True) if key not in self._results}
            # Arguments stay at the top level, where Ray replaces a shared handle by its value.
            tasks = [partial(_run_and_mark, self.work, key, call.func, *call.args) for key, call in left.items()]
            self._results.update(zip(left, self.runner.map(title, tasks, needs)))
        return [self._results[key] for key in keys]

    def record[Result: Mapping[str, object]](self, key: str, result: Result) -> Result:
        """Mark as finished some work that the driver did itself."""
        self._results[key] = _write_marker(self.work, key, result)
        return self._results[key]

    def assume(self, key: str, result: Mapping[str, object]) -> None:
        """Count a task as finished with no marker, because a committed store holds what it would make."""
        self._results[key] = result

    def forget(self, key: str) -> None:
        """Have a task run again."""
        self._results.pop(key, None)

    def discard(self, folder: str) -> None:
        """Delete scratch files that nothing needs any more."""
        discard(self.runner, self.work / folder)
