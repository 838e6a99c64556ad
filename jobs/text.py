"""Each command's result as text for a person."""

from collections.abc import Sequence
from typing import Any

from infomlp.pipeline.options import show_size

Result = dict[str, Any]
MAX_CLASSES = 12


def _table(rows: Sequence[Sequence[Any]]) -> str:
    cells = [["".join(filter(str.isprintable, str(cell))) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "\n".join("  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in cells)


def _score(value: float | None, error: float | None = None) -> str:
    return "-" if value is None else f"{value:.4f}" + ("" if error is None else f" +- {error:.4f}")


def store(result: Result) -> str:
    if "memory_needed" in result:
        sized = ("memory", "disk", "store")
        return _table(
            [(key.replace("_", " "), show_size(v) if key.startswith(sized) else v) for key, v in result.items()]
        )
    columns = zip(result["entropy"], result["entropy_error"], result["probe"], result["probe_error"])
    depths = [(k, _score(*row[:2]), _score(*row[2:]), "<-" * (k == result["k"])) for k, row in enumerate(columns)]
    splits = ", ".join(f"{count:,} {name}" for name, count in result["splits"].items() if count)
    lines = [
        f"{result['source']}: {result['nodes']:,} nodes, {result['edges']:,} edges, "
        f"{result['features']:,} features, {result['classes']:,} classes",
        f"Setting: {result['setting']}. Split: {splits.replace(' none', ' in none')}.",
        _table([("K", "entropy (nats)", "validation probe", ""), *depths]),
        f"K = {result['k']} ({result['chosen_by']}).",
        *result["notes"],
        f"{result['store']} holds {', '.join(result['sets'])} ({show_size(result['bytes'])}).",
    ]
    return "\n".join(lines + ["Every shard matches its checksum."] * (result.get("damaged") == []))


def _threshold(result: Result) -> list[str]:
    if "threshold" not in result:
        return []
    name = "".join(filter(str.isprintable, str(result["positive"])))
    return [f"The prediction is {name} where its probability is above the threshold of {result['threshold']:.3f}."]


def _breakdown(result: Result) -> list[str]:
    classes = result.get("by_class", [])
    shown = sorted(classes, key=lambda row: row["recall"])[:MAX_CLASSES] if len(classes) > MAX_CLASSES else classes
    rows = [(row["class"], f"{row['nodes']:,}", _score(row["recall"]), _score(row["precision"])) for row in shown]
    lines = [_table([("class", "nodes", "recall", "precision"), *rows])] if rows else []
    if len(shown) < len(classes):
        lines.append(f"These are the {len(shown)} lowest recalls of {len(classes)} classes; --json has all.")
    lines += _threshold(result)
    if "isolated" in result:
        parts = (
            f"{name} nodes ({result[name]['nodes']:,}): {_score(result[name]['score'])}"
            for name in ("connected", "isolated")
        )
        lines.append("; ".join(parts).capitalize() + ".")
    return lines


def training(result: Result) -> str:
    speed = f"{result['rows_per_second']:,.0f} rows/s on {result['device']}"
    return "\n".join(
        [
            f"{result['method']} on {result['source']}: best epoch {result['best_epoch']} of {result['epochs']}, "
            f"{speed}.",
            *_breakdown(result),
            f"Test {result['metric']} {_score(result['test'])} ({result['setting']}); "
            f"validation {_score(result['valid'])}; constant-answer baseline {_score(result['baseline'])}.",
        ]
    )


def store_or_model(result: Result) -> str:
    return training(result) if "model" in result else store(result)


def evaluation(result: Result) -> str:
    where = f" ({result['split']} nodes, {result['setting']})" if "setting" in result else ""
    summary = f"{result['metric']} {_score(result['score'])} on {result['nodes']:,} nodes{where}"
    lines = _breakdown(result)
    if result.get("left_out"):
        lines.append(f"Left out: {result['left_out']:,} nodes that the model was trained or validated on.")
    if result.get("seen"):
        summary += f", of which the model has learnt from {result['seen']:,}, so this is no test score"
    return "\n".join([*lines, f"{summary}; constant-answer baseline {_score(result['baseline'])}."])


def written(result: Result) -> str:
    count = f"{result['nodes']:,} predictions to " if "nodes" in result else ""
    return "\n".join([*filter(None, [result.get("verdict")]), *_threshold(result), f"Wrote {count}{result['out']}."])


def tuning(result: Result) -> str:
    scores = f"{_score(result['valid'])}, from {_score(result['default_valid'])} with the defaults"
    return (
        f"{_table(list(result['config'].items()))}\nValidation {result['metric']} {scores}. "
        f"Train with --config {result['out']}."
    )


def comparison(result: Result) -> str:
    rows = [
        (
            name,
            _score(row["mean"], row["spread"] if result["seeds"] > 1 else None),
            f"{row['training_seconds']:.1f} s",
            f"{1e6 * row['latency_seconds']:.0f} us",
            "yes" if row["needs_graph"] else "no",
        )
        for name, row in result["methods"].items()
    ]
    header = ("method", f"test {result['metric']}", "training", "one node", "needs the graph")
    table = _table([header, *rows, ("constant answer", _score(result["baseline"]), "", "", "no")])
    return (
        f"{table}\nMean +- standard deviation over {result['seeds']} seeds, {result['setting']}.\n{result['verdict']}"
    ).strip()


def demonstration(result: Result) -> str:
    kept = f"Its files are in {result['out']}." if result["out"] else "Its files are deleted; --out FOLDER keeps them."
    return "\n".join(
        [
            store(result["store"]),
            "",
            training(result["infomlp"]),
            f"A plain MLP scores {_score(result['mlp']['test'])}.",
            f"The model then classified {result['predictions']:,} nodes from their features alone.",
            f"The graph is generated. {kept}",
        ]
    )
