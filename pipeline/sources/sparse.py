"""Runs of rows of a sparse matrix in a .npz file."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from ...storage.errors import InputError
from ...storage.location import Location
from .npy import StoredArray
from .parsing import parsing
from .ranges import cuts

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix


def row_starts(indptr: StoredArray, indices: StoredArray) -> np.ndarray:
    """Where each row of a CSR matrix starts among its entries, and where the last one ends."""
    starts = indptr.load().astype(np.int64, copy=False)
    if starts.ndim != 1 or not len(starts) or starts[0] or starts[-1] != indices.size or (np.diff(starts) < 0).any():
        raise InputError(f"{indptr} does not match its indices. Fetch or save the file again.")
    return starts


@dataclass(frozen=True)
class StoredSparse:
    """A SciPy .npz, or with a prefix one of gnn-benchmark's CSR matrices. Only CSR has `indptr` and `indices`."""

    shape: tuple[int, ...]
    data: StoredArray
    indptr: StoredArray | None = None
    indices: StoredArray | None = None

    @classmethod
    def open(cls, file: Location, prefix: str = "") -> "StoredSparse":
        data = StoredArray(file, prefix + "data")
        with parsing(file):
            shape = tuple(StoredArray(file, prefix + "shape").load().tolist())
            if not prefix and StoredArray(file, "format").load().astype(str).item() != "csr":
                return cls(shape, data)
            indptr = StoredArray(file, prefix + "indptr")
            indices = StoredArray(file, prefix + "indices")
            if (len(shape) == 2 and len(row_starts(indptr, indices)) != shape[0] + 1) or data.shape != indices.shape:
                raise ValueError("its arrays differ in length")
        return cls(shape, data, indptr, indices)

    @property
    def dtype(self) -> np.dtype:
        return self.data.dtype

    @property
    def is_seekable(self) -> bool:
        """Whether some rows can be read without those before them."""
        return self.indices is not None and not (self.indices.is_compressed or self.data.is_compressed)

    def rows(self, start: int, stop: int, step: int) -> Iterator["csr_matrix"]:
        """Rows `start` to `stop`, `step` at a time."""
        import scipy.sparse as sp

        with parsing(self.data.file):
            if self.indptr is None or self.indices is None:
                with self.data.file.open() as stream:
                    matrix = sp.load_npz(stream).tocsr()
                matrix.check_format()
                yield from (matrix[low:high] for low, high in pairwise(cuts(start, stop, step)))
                return
            starts = self.indptr.slice(start, stop + 1).astype(np.int64)
            bounds = cuts(0, stop - start, step)
            entries = starts[bounds].tolist()
            chunks = zip(pairwise(bounds), self.data.slices(entries), self.indices.slices(entries), strict=True)
            for (low, high), data, indices in chunks:
                indptr = starts[low : high + 1] - starts[low]
                matrix = sp.csr_matrix((data, indices, indptr), (high - low, self.shape[1]), copy=True)
                matrix.check_format()
                yield matrix

    def load(self) -> "csr_matrix":
        import scipy.sparse as sp

        height = self.shape[0]
        return next(self.rows(0, height, height)) if height else sp.csr_matrix(self.shape, dtype=self.dtype)
