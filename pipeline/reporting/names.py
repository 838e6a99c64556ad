"""Showing the names of classes, columns and models, which come from the user."""

IN_A_CHART = 22
IN_A_SENTENCE = 60


def short_name(name: object, most: int = IN_A_SENTENCE) -> str:
    """The middle goes, since long names often share their start. A control character would make an SVG invalid."""
    text = "".join(filter(str.isprintable, str(name)))
    if len(text) <= most:
        return text
    start = (most - 1) // 2
    end = most - 1 - start
    return f"{text[:start]}…{text[-end:]}"
