"""Resumable steps. A finished task leaves a marker with its result and the checksums of its files."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import xxhash

from ...storage.checksums import file_checksum, fingerprint
from ...storage.location import Location
from ...storage.manifest import Json, Shard
from .runner import Call, Runner


class ArrayFile:
    """Arrays written end to end, to be read back by byte range."""

    def __init__(self, name: str, stream: Any) -> None:
        self.name, self._stream, self._digest = name, stream, xxhash.xxh3_64()

    def append(self, array: np.ndarray) -> int:
        """Write an array and return where it starts."""
        offset, data = self._stream.tell(), np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        self._stream.write(data)
        self._digest.update(data.data)
        return offset

    @property
    def files(self) -> dict[str, str]:
        return {self.name: self._digest.hexdigest()}


@contextmanager
def array_file(work: Location, name: str) -> Iterator[ArrayFile]:
    with (work / name).create() as stream:
        yield ArrayFile(name, stream)


def read_array(file: Any, offset: int, shape: Any, dtype: Any) -> np.ndarray:
    array = np.empty(shape, dtype)
    file.seek(int(offset))
    if array.size and file.readinto(array.reshape(-1).view(np.uint8)) != array.nbytes:
        raise OSError("A scratch file changed while the job ran. Run the same command again.")
    return array


def shard_result(shard: Shard, **more: Any) -> Json:
    return {"shard": asdict(shard), "files": {shard.file: shard.checksum}, **more}


def _marker(work: Location, key: str) -> Location:
    return work / f"markers/{key}.done"


def _record(work: Location, key: str, function: Callable[..., Json], *arguments: Any) -> Json:
    text = json.dumps(function(*arguments))
    result = json.loads(text)  # as a resumed run would read it
    _marker(work, key).write(json.dumps([fingerprint(result), result]).encode())
    return result


def _recall(work: Location, store: Location, key: str) -> Json | None:
    try:
        expected, result = json.loads(_marker(work, key).read())
    except ValueError:
        return None
    if expected != fingerprint(result):
        return None
    for name, checksum in result.get("files", {}).items():
        if file_checksum(work / name) != checksum:
            # A commit that was cut short has moved some shards into the store already.
            (work / name).delete()
            if file_checksum(store / name) != checksum:
                return None
    # Panels are deleted as their sets are finished, so a task's other results outlive them.
    for name, files in list(result.get("panels", {}).items()):
        if any(file_checksum(work / file) != checksum for file, checksum in files.items()):
            del result["panels"][name]
    return result


class Steps:
    """Runs only the tasks that have no sound marker, and prepares their inputs only if there are any."""

    def __init__(self, runner: Runner, work: Location, store: Location) -> None:
        self.runner, self.work, self.store = runner, work, store
        self._marked = set((work / "markers").files())
        self._results: dict[str, Json] = {}

    def assume(self, key: str, result: Json) -> None:
        """Take a step as done, on the word of a manifest."""
        self._results[key] = result

    def finished(self, keys: Iterable[str]) -> bool:
        keys = [key for key in keys if key not in self._results]
        if marked := [key for key in keys if _marker(self.work, key) in self._marked]:
            self._marked -= {_marker(self.work, key) for key in marked}
            calls = [partial(_recall, self.work, self.store, key) for key in marked]
            found = self.runner.map("Checking finished work", calls)
            self._results.update({key: result for key, result in zip(marked, found) if result is not None})
        return all(key in self._results for key in keys)

    def result(self, key: str) -> Json | None:
        return self._results[key] if self.finished([key]) else None

    def forget(self, key: str) -> None:
        self._results.pop(key, None)

    def run(self, title: str, keys: Sequence[str], calls: Callable[[], Sequence[Call]], **placement: Any) -> list[Json]:
        """The result for each key. `calls()` gives the task of each key, in the same order."""
        if not self.finished(keys):
            left = {key: call for key, call in zip(keys, calls(), strict=True) if key not in self._results}
            tasks = [partial(_record, self.work, key, call.func, *call.args) for key, call in left.items()]
            self._results.update(zip(left, self.runner.map(title, tasks, **placement)))
        return [self._results[key] for key in keys]

    def once(self, key: str, function: Callable[[], Json]) -> Json:
        """One step that runs in the driver."""
        if not self.finished([key]):
            self._results[key] = _record(self.work, key, function)
        return self._results[key]

    def discard(self, folder: str) -> None:
        """Delete scratch files that nothing needs any more."""
        (self.work / folder).delete()
