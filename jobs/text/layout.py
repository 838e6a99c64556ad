"""Tables, paragraphs and the phrases that every command shares."""

from collections.abc import Sequence

SETTINGS = {
    "transductive": "training sees the test nodes' features and edges, so new nodes may score lower",
    "inductive": "training sees no validation or test node",
    "cold-start": "training sees no validation or test node, and those nodes have no edges",
}


def printable(value: object) -> str:
    """Class names come from the user's files, and a control character in one could rewrite the terminal."""
    return "".join(character for character in str(value) if character.isprintable())


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(len(cell) for cell in column) for column in zip(*cells)]
    lines = []
    for row in cells:
        padded = [cell.ljust(width) for cell, width in zip(row, widths)]
        lines.append("  ".join(padded).rstrip())
    return lines


def paragraphs(*groups: Sequence[str]) -> str:
    """Groups of lines, with a blank line between them. An empty group is left out."""
    return "\n\n".join("\n".join(lines) for lines in groups if lines)


def score(value: float | None, error: float | None = None) -> str:
    if value is None:
        return "-"
    form = ".4f"
    # An error in the target's own units can be of any size.
    if abs(value) >= 1000:
        form = ",.0f"
    elif 0 < abs(value) < 0.001:
        form = ".2e"
    if error is None:
        return f"{value:{form}}"
    return f"{value:{form}} +- {error:{form}}"


def setting(name: str) -> str:
    return f"Setting: {name} ({SETTINGS[name]})."
