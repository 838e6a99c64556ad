"""Memory that is used again. The system clears each new page, which takes as long as reading values into it."""

import weakref
from collections import deque

import numpy as np


class Recycler:
    """Makes matrices of up to `most_rows` rows, in the memory of earlier ones that nothing views any more."""

    def __init__(self, most_rows: int, width: int, dtype: np.dtype, kept: int) -> None:
        self.most_rows = most_rows
        self.width = width
        self.dtype = dtype
        self._free: deque[np.ndarray] = deque(maxlen=kept)

    def empty(self, rows: int) -> np.ndarray:
        try:
            memory = self._free.pop()
        except IndexError:
            memory = np.empty(self.most_rows * self.width, self.dtype)
        # Views refer to the last array in a chain of arrays, and a memoryview ends the chain. So they keep this alive.
        values = np.frombuffer(memory.data, self.dtype, rows * self.width)
        weakref.finalize(values, self._free.append, memory)
        return values.reshape(rows, self.width)
