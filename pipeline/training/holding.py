"""Rows in memory, from which batches are cut: in the training precision, and sparse or on the GPU where that pays."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy.sparse as sp
import torch

from ...storage.sparse_rows import Compact, SparseRows
from .device import Device

SPARSE_DENSITY = 0.03  # below this share of non-zeros, the sparse product is the faster
SAMPLE_ROWS = 256


@cache
def copy_stream(place: torch.device) -> torch.cuda.Stream:
    """torch deals streams round from a small pool for each priority, so this one is never a stream that steps use."""
    return torch.cuda.Stream(place, priority=-1)


@dataclass(frozen=True)
class OnDevice:
    """Rows on a GPU, indexed from the host."""

    values: torch.Tensor
    device: Device

    def __getitem__(self, rows: slice | np.ndarray) -> torch.Tensor:
        self.values.record_stream(torch.cuda.current_stream())
        return self.values[rows] if isinstance(rows, slice) else self.values.index_select(0, self.device.put(rows))


@dataclass(frozen=True)
class GpuStaging:
    """Windows travel as they are stored. The GPU rounds and shuffles them, far faster than the host could."""

    device: Device

    def empty(self, rows: int, width: int, dtype: np.dtype) -> np.ndarray:
        """Memory that the GPU copies from by itself. torch keeps it for the next window."""
        with torch.cuda.device(self.device.place):
            memory = torch.empty((rows, width * dtype.itemsize), dtype=torch.uint8, pin_memory=True)
        return memory.numpy().view(dtype)

    def send(self, values: np.ndarray, places: np.ndarray | None) -> OnDevice:
        """Returns once the rows have arrived. On a stream of its own, this overlaps the steps on earlier rows."""
        place = self.device.place
        stream = copy_stream(place)
        with torch.cuda.stream(stream):
            rows = torch.from_numpy(values).to(place).to(self.device.dtype)
            if places is not None:
                rows = torch.empty_like(rows).index_copy_(0, torch.from_numpy(places).to(place), rows)
        stream.synchronize()
        return OnDevice(rows, self.device)


type Held = np.ndarray | sp.csr_matrix | SparseRows | OnDevice


@dataclass(frozen=True)
class Holder:
    """What a `BatchStream` does with rows for one device."""

    device: Device
    takes_sparse: bool

    def encode(self, values: np.ndarray) -> np.ndarray:
        """Features in the training precision. NumPy has no bf16, so those travel as int16."""
        values = values.astype(np.float32, copy=False)
        if self.device.dtype == torch.float32:
            return values
        bits = values.view(np.uint32)
        bits += np.uint32(0x8000)  # bf16 is a float32's upper half, here to the nearest
        bits >>= np.uint32(16)
        return bits.astype(np.int16)

    def hold(self, name: str, values: Compact) -> Held:
        """Rows that are stored sparse stay so, on the host. Where a dense product is wanted, each batch is expanded."""
        if isinstance(values, SparseRows):
            is_worth_it = len(values.values) < SPARSE_DENSITY * len(values) * values.width
            return values.tocsr() if self.takes_sparse and is_worth_it and not self.device.is_gpu else values
        if self.device.is_gpu:
            return OnDevice(torch.from_numpy(values).to(self.device.place).view(self.device.dtype), self.device)
        sample = values[:SAMPLE_ROWS]
        if self.takes_sparse and name == "x" and np.count_nonzero(sample) < SPARSE_DENSITY * sample.size:
            rows, columns = np.divmod(np.flatnonzero(values != 0), values.shape[1])
            data = torch.from_numpy(values[rows, columns]).view(self.device.dtype).float().numpy()
            return sp.csr_matrix((data, (rows, columns)), values.shape)
        return values
