"""A store as a torch `IterableDataset`."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import distributed
from torch.utils.data import IterableDataset, get_worker_info

from .batches import BatchStream
from .errors import InputError
from .rows import RowSource
from .sparse_rows import SparseRows, dense

MAX_WORKERS = 256  # of one loader: the counts of passes are in shared memory, which cannot grow later


def _counter(worker: int, workers: int) -> int:
    """The place of a worker's count of passes: after those of all smaller loaders."""
    return workers * (workers - 1) // 2 + worker


class StoreDataset(IterableDataset):
    """Batches with the keys `row`, `label` and one for each set, shared out among DDP ranks and loader workers."""

    def __init__(
        self,
        store: RowSource,
        sets: list[str],
        rows: np.ndarray,
        batch_size: int,
        shuffle: bool,
        seed: int,
        memory: int,
    ) -> None:
        if batch_size < 1:
            raise InputError(f"batch_size must be at least 1, not {batch_size}.")
        self.store = store
        self.sets = sets
        self.rows = rows
        self.labels = store.labels
        self.batch_size = batch_size
        self.memory = memory
        self.seed = [seed] if shuffle else None
        self.num_classes = store.num_classes
        self.setting = store.setting
        # Loader workers hold copies of this object, so passes are counted in shared memory, one count for each worker
        # of each loader size.
        self._passes = torch.zeros(_counter(0, MAX_WORKERS + 1), dtype=torch.int32).share_memory_()
        self._place = (0, 1)  # this rank, and the number of ranks
        self._streams: dict[tuple[int, int, int], BatchStream] = {}
        # Forked loader workers share what is read here. What a worker reads itself ends with it.
        self._stream(1).preload()

    def _locate(self) -> tuple[int, int]:
        # A spawned worker has no process group, and keeps the place that was pickled with it.
        if distributed.is_available() and distributed.is_initialized():
            self._place = (distributed.get_rank(), distributed.get_world_size())
        return self._place

    def _stream(self, workers: int) -> BatchStream:
        rank, world = self._locate()
        whole = self._streams.get((rank, world, 1))
        if whole is not None and whole.is_loaded:
            return whole
        key = (rank, world, workers)
        if key not in self._streams:
            self._streams = {place: stream for place, stream in self._streams.items() if place[:2] == (rank, world)}
            self._streams[key] = BatchStream(
                self.store,
                self.sets,
                self.rows,
                batch_size=self.batch_size,
                memory=self.memory // workers,
                seed=self.seed,
                rank=rank,
                world=world,
            )
        return self._streams[key]

    def __getstate__(self) -> dict[str, object]:
        self._locate()
        return {**self.__dict__, "_streams": {}}

    def __setstate__(self, state: dict[str, object]) -> None:
        self.__dict__.update(state)
        self._passes.share_memory_()

    def __len__(self) -> int:
        """The batches of one epoch on this rank."""
        return len(self._stream(1))

    def __iter__(self) -> Iterator[dict[str, torch.Tensor]]:
        info = get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        slot = _counter(worker, workers)
        epoch = int(self._passes[slot])
        self._passes[slot] += 1
        return (self._tensors(rows, values) for rows, values in self._stream(workers).epoch(epoch, worker, workers))

    def _tensors(self, rows: np.ndarray, values: dict[str, np.ndarray | SparseRows]) -> dict[str, torch.Tensor]:
        labels = self.labels.dense(rows)
        if self.labels.is_numeric:
            labels = labels.astype(np.float32)  # as torch's losses take them
        features = {name: dense(part) for name, part in values.items()}
        arrays = {"row": rows.astype(np.int64), "label": labels, **features}
        return {name: torch.from_numpy(array) for name, array in arrays.items()}
