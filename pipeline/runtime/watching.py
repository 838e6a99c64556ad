"""Catching an input that changes during a run."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ...storage.errors import InputError
from ...storage.location import Location


class Watch:
    """Files are read in several passes, whose rows would not match if one changed in between."""

    def __init__(self, files: Sequence[Location]) -> None:
        self._states = {file: file.state() for file in files}

    def check(self) -> None:
        for file, state in self._states.items():
            if file.state() != state:
                raise InputError(f"{file} changed while it was being read. Run the command again once it holds still.")

    @contextmanager
    def guarding(self, on_change: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Check as the block ends, however it ends: a change is the true cause of any error that it led to."""
        try:
            yield
        finally:
            try:
                self.check()
            except InputError:
                on_change()
                raise
