"""What `info`, `restore` and `prune` print about a store's versions."""

from infomlp.pipeline.options import show_size
from infomlp.pipeline.results import PruningResult, StoreHistory, StoreInfo

from .layout import paragraphs, table


def version_lines(history: StoreHistory) -> list[str]:
    rows = [("version", "time (UTC)", "nodes", "edges", "disk of its own", "made by", "")]
    for one in history["versions"]:
        time = one["time"][: len("2000-01-01T00:00")].replace("T", " ")
        sizes = f"{one['nodes']:,}", f"{one['edges']:,}", show_size(one["own_bytes"])
        mark = "<- current" if one is history["versions"][-1] else ""
        rows.append((str(one["version"]), time, *sizes, one["note"] or "-", mark))
    lines = [
        *table(rows),
        f"A commit keeps the newest {history['keep']}, and those that take no disk. See `infomlp prune`.",
    ]
    if history["held_bytes"]:
        lines.append(f"Removed versions still take {show_size(history['held_bytes'])}, for programs that read them.")
    if history["work_bytes"]:
        lines.append(f"The unfinished work of jobs takes {show_size(history['work_bytes'])}.")
    if history["unfinished_commit"]:
        lines.append("A commit is unfinished, so other tools cannot read the store. If it was killed, run it again.")
    return lines


def restoring(result: StoreInfo) -> str:
    sizes = f"{result['nodes']:,} nodes and {result['edges']:,} edges"
    return paragraphs([f"{result['store']} is at version {result['version']}, with {sizes}."], version_lines(result))


def pruning(result: PruningResult) -> str:
    numbers = ", ".join(map(str, result["removed"]))
    removed = f"Removed version(s) {numbers} of" if numbers else "There was no version to remove from"
    lines = [f"{removed} {result['store']}. Freed {show_size(result['freed_bytes'])}."]
    if result["store"].startswith("s3://"):
        lines.append(
            "S3 cannot tell who is reading: a program that had a removed version open must open the store again."
        )
        lines.append("If the bucket keeps versions of its objects, the deleted files are still among those.")
    return paragraphs(lines, version_lines(result))
