import re

import numpy as np

from infomlp.pipeline.sources.tables.records import Cutter

TIDY = re.compile(rb'(?:(?:"(?:[^"\r\n\\]|"")*"|[^",\r\n\\]*)[,\r\n])*')


def test_tidy_quotes_are_those_that_a_grammar_accepts():
    rng = np.random.default_rng(0)
    cutter = Cutter("file", ",", 2, "double")
    pieces = [b'"', b'""', b'"a"', b",", b",", b"a", b"\n", b"\r", b" ", b"\\"]
    texts = [b"".join(pieces[n] for n in rng.integers(len(pieces), size=rng.integers(7))) + b"\n" for _ in range(3000)]
    expected = [TIDY.fullmatch(text) is not None for text in texts]
    assert [cutter._has_tidy_quotes(text, len(text)) for text in texts] == expected
    assert 100 < sum(is_tidy and b'"' in text for is_tidy, text in zip(expected, texts)) < 2000
