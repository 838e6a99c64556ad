"""Where and in what precision a model trains, and how rows get there."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp
import torch
from torch import distributed

from ..runtime import machine
from ..runtime.gpu_checks import uses_gpu

SPARSE_DENSITY = 0.03  # below this share of non-zeros, the sparse product is the faster
SAMPLE_ROWS = 256
MOST_PINNED_BYTES = 1 << 28  # pinning more than one window would hold that much memory from the system


def _has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


def _has_peers_on_gpus() -> bool:
    """Such workers exchange gradients between their GPUs, so none of them can take the CPU instead."""
    if not (distributed.is_available() and distributed.is_initialized()):
        return False
    return distributed.get_world_size() > 1 and distributed.get_backend() == "nccl"


class _OnDevice:
    """Rows on a GPU, indexed from the host."""

    def __init__(self, values: torch.Tensor, device: "Device") -> None:
        self.values = values
        self.device = device

    def __getitem__(self, rows: slice | np.ndarray) -> torch.Tensor:
        self.values.record_stream(torch.cuda.current_stream())
        return self.values[rows] if isinstance(rows, slice) else self.values.index_select(0, self.device.put(rows))


# Rows in memory, from which batches are cut by indexing.
Held: TypeAlias = np.ndarray | sp.csr_matrix | _OnDevice


@dataclass(frozen=True)
class Device:
    place: torch.device
    dtype: torch.dtype

    @classmethod
    def choose(cls, device: str, precision: str) -> "Device":
        machine.limit_threads()
        on_gpu = uses_gpu("cuda" if device == "auto" and _has_peers_on_gpus() else device)
        place = torch.device("cuda", torch.cuda.current_device()) if on_gpu else torch.device("cpu")
        low = precision == "bf16" or (precision == "auto" and _has_bf16(place))
        return cls(place, torch.bfloat16 if low else torch.float32)

    @property
    def is_gpu(self) -> bool:
        return self.place.type == "cuda"

    def encode(self, values: np.ndarray) -> np.ndarray:
        """Features in the training precision. NumPy has no bf16, so those travel as int16."""
        values = values.astype(np.float32, copy=False)
        if self.dtype == torch.float32:
            return values
        rounded = values.view(np.uint32) + np.uint32(0x8000)  # bf16 is a float32's upper half, here to the nearest
        return (rounded >> 16).astype(np.uint16).view(np.int16)

    def hold(self, values: np.ndarray, may_be_sparse: bool) -> Held:
        """Keep encoded rows for batches to be cut from. This runs on the reading thread."""
        if self.is_gpu:
            # Its own stream and pinned memory let the copy overlap the steps on the window before.
            with torch.cuda.stream(stream := torch.cuda.Stream(self.place)):
                pinned = (
                    torch.from_numpy(values).pin_memory()
                    if values.nbytes <= MOST_PINNED_BYTES
                    else torch.from_numpy(values)
                )
                tensor = pinned.to(self.place, non_blocking=True).view(self.dtype)
            stream.synchronize()
            return _OnDevice(tensor, self)
        sample = values[:SAMPLE_ROWS]
        if may_be_sparse and np.count_nonzero(sample) < SPARSE_DENSITY * sample.size:
            rows, columns = np.divmod(np.flatnonzero(values != 0), values.shape[1])
            data = torch.from_numpy(values[rows, columns]).view(self.dtype).float().numpy()
            return sp.csr_matrix((data, (rows, columns)), values.shape)
        return values

    def put(self, array: np.ndarray) -> torch.Tensor:
        tensor = torch.from_numpy(array)
        return tensor.pin_memory().to(self.place, non_blocking=True) if self.is_gpu else tensor

    def features(self, *parts: np.ndarray | sp.csr_matrix | torch.Tensor) -> torch.Tensor | sp.csr_matrix:
        """Batches of held rows, end to end: a tensor, or a SciPy matrix if all are sparse."""
        if all(isinstance(part, sp.csr_matrix) for part in parts):
            return parts[0] if len(parts) == 1 else sp.vstack(parts, "csr")
        tensors = [self._dense(part) for part in parts]
        return tensors[0] if len(parts) == 1 else torch.cat(tensors)

    def _dense(self, part: np.ndarray | sp.csr_matrix | torch.Tensor) -> torch.Tensor:
        if isinstance(part, sp.csr_matrix):
            return torch.from_numpy(part.toarray()).to(self.dtype)
        return torch.from_numpy(part).view(self.dtype) if isinstance(part, np.ndarray) else part
