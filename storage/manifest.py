"""The store's one index. Readers trust it, never a listing of the folder."""

from __future__ import annotations

import json
import re
from dataclasses import asdict, dataclass, field
from typing import Any, TypedDict, cast

from .checksums import fingerprint
from .errors import StoreError
from .location import Location
from .records import Lineage, StoreConfig, Sweep

FORMAT = "infomlp-store"
VERSION = 3
FILE_NAME = "manifest.json"
HEAD_BYTES = 256  # they hold the number and the time of the commit
HEAD = re.compile(rb'"commit": \{\s*"number": (\d+),\s*"time": "([^"]*)"')
Json = dict[str, Any]


class ShardEntry(TypedDict):
    """A `Shard` as JSON holds it."""

    file: str
    rows: int
    bytes: int
    checksum: str
    groups: list[str]
    entries: int | None


@dataclass(frozen=True, kw_only=True)
class Shard:
    """One Parquet file, named by its path in the store."""

    file: str
    rows: int
    bytes: int
    checksum: str
    # Feature sets only: the checksum of each row group's values, so that a partial read is checked too.
    groups: list[str] = field(default_factory=list)
    entries: int | None = None  # of a sparse set: how many values it stores. `groups` then has its index's checksum.

    def entry(self) -> ShardEntry:
        return cast(ShardEntry, asdict(self))


@dataclass(frozen=True, kw_only=True)
class Table[Details]:
    """One folder of shards. `kind` is features, labels, edges, entropy, components or basis."""

    kind: str
    shards: list[Shard]
    width: int = 0
    dtype: str = ""
    details: Details  # by kind: `SetDetails`, `LabelDetails`, `EdgeDetails`, or else an empty dict

    @property
    def is_sparse(self) -> bool:
        return any(shard.entries is not None for shard in self.shards[:1])

    @property
    def row_entries(self) -> float:
        """Of a sparse set: how many values a row stores, on average."""
        return sum(shard.entries or 0 for shard in self.shards) / sum(shard.rows for shard in self.shards)


@dataclass(frozen=True, kw_only=True)
class Commit:
    """Which version a manifest is. The defaults are those of a store from before versions were numbered."""

    number: int = 1
    time: str = ""  # ISO 8601, in UTC
    note: str = ""
    keep: int | None = None  # how many versions the store keeps, if the user has said

    def is_current(self, root: Location) -> bool:
        """Whether no other version has taken this one's place. It reads only the start of the manifest."""
        try:
            with (root / FILE_NAME).open() as file:
                head = HEAD.search(file.read(HEAD_BYTES))
        except FileNotFoundError:
            return True
        return head is None or (int(head[1]), head[2].decode()) == (self.number, self.time)


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """All that is known of a store. `fingerprint` identifies the input and the options that made it."""

    commit: Commit = field(default=Commit(), compare=False)  # `Transaction.commit` sets it. It must come first.
    fingerprint: str
    source: str
    config: StoreConfig
    setting: str
    nodes: int
    edges: int
    features: int
    k: int
    sweep: Sweep
    transforms: list[Json]
    split_rows: list[int]
    shard_rows: list[int]
    group_rows: int
    tables: dict[str, Table]
    lineage: Lineage | None = None

    @property
    def origin(self) -> str:
        """The fingerprint of the store for which the scaling and K were fitted. Updates keep it."""
        return self.lineage["origin"] if self.lineage else self.fingerprint

    @property
    def basis(self) -> str | None:
        """Of a narrow store, whose x is sparse: the checksum of the basis that its diffused sets are in."""
        return self.tables["x_aug"].details.get("basis")

    @property
    def diffused_width(self) -> int:
        return self.tables["x_aug"].width

    def to_bytes(self) -> bytes:
        body = {"format": FORMAT, "version": VERSION, **asdict(self)}
        return json.dumps({**body, "checksum": fingerprint(body)}, indent=1).encode()

    @classmethod
    def read(cls, root: Location) -> Manifest:
        file = root / FILE_NAME
        if root.is_file():
            raise StoreError(f"{root} is a file, and a store is a folder. Give the one that `preprocess --out` wrote.")
        if not file.is_file():
            raise StoreError(f"{root} is not a finished store: it has no {FILE_NAME}. Run `infomlp preprocess` first.")
        return cls.of_file(file, "Run `infomlp preprocess` with --overwrite, or `infomlp restore` an earlier version.")

    @classmethod
    def of_file(cls, file: Location, remedy: str) -> Manifest:
        try:
            body = json.loads(file.read())
            recorded = body.pop("checksum")
            intact = recorded == fingerprint(body) and body["format"] == FORMAT
        except (ValueError, KeyError, TypeError, AttributeError):
            intact = False
        if not intact:
            raise StoreError(f"{file} is damaged or is not a store's. {remedy}")
        del body["format"]
        version = body.pop("version")
        if version > VERSION:
            raise StoreError(f"{file} has format version {version}; this release reads {VERSION}. Upgrade infomlp.")
        tables = {
            name: Table(**{**table, "shards": [Shard(**shard) for shard in table["shards"]]})
            for name, table in body.pop("tables").items()
        }
        commit = Commit(**body.pop("commit", {}))
        return cls(**body, commit=commit, tables=tables)

    def shards(self) -> list[Shard]:
        return [shard for table in self.tables.values() for shard in table.shards]
