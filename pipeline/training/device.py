"""Where and in what precision a model trains, and how rows get there."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from torch import distributed

from ...storage.sparse_rows import Compact, SparseRows
from ..runtime import machine
from ..runtime.gpu_checks import uses_gpu


def _has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


def _has_peers_on_gpus() -> bool:
    """Such workers exchange gradients between their GPUs, so none of them can take the CPU instead."""
    if not (distributed.is_available() and distributed.is_initialized()):
        return False
    return distributed.get_world_size() > 1 and distributed.get_backend() == "nccl"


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

    def seed(self, seed: int) -> None:
        # `torch.manual_seed` formats a stack trace for each kind of accelerator, which outlasts a small epoch.
        torch.default_generator.manual_seed(seed)
        if self.is_gpu:
            torch.cuda.manual_seed(seed)

    def put(self, array: np.ndarray) -> torch.Tensor:
        tensor = torch.from_numpy(array)
        return tensor.pin_memory().to(self.place, non_blocking=True) if self.is_gpu else tensor

    def features(self, *parts: Compact | sp.csr_matrix | torch.Tensor) -> torch.Tensor | sp.csr_matrix:
        """Batches of held rows, end to end: a tensor, or a SciPy matrix if all are sparse."""
        if all(isinstance(part, sp.csr_matrix) for part in parts):
            return parts[0] if len(parts) == 1 else sp.vstack(parts, "csr")
        tensors = [self._dense(part) for part in parts]
        return tensors[0] if len(parts) == 1 else torch.cat(tensors)

    def _dense(self, part: Compact | sp.csr_matrix | torch.Tensor) -> torch.Tensor:
        if isinstance(part, SparseRows):
            dense = torch.zeros(part.shape, dtype=self.dtype, device=self.place)
            places = self.put(part.rows * part.width + part.columns)
            dense.view(-1).index_copy_(0, places, self.put(part.values).to(self.dtype))
            return dense
        if isinstance(part, sp.csr_matrix):
            return torch.from_numpy(part.toarray()).to(self.dtype)
        return torch.from_numpy(part).view(self.dtype) if isinstance(part, np.ndarray) else part
