"""Seeded sequences of changes, against dense formulas and against `preprocess --like`. tests/faults.py runs more."""

import pytest
from changing import CASES, Graph, follow


@pytest.mark.parametrize("case", CASES)
def test_a_store_follows_its_graph(tmp_path, case):
    follow(Graph(len(case), *CASES[case]), tmp_path, weeks=2)
