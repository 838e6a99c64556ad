import numpy as np
import pytest

from infomlp.pipeline.sources.decimals import plain_decimals


@pytest.mark.parametrize("style", ["{:.6f}", "{!r}", "{:.25f}", "{:.0f}", "{:.4g}"])
def test_numbers_are_those_that_python_reads(style):
    rng = np.random.default_rng(0)
    numbers = rng.uniform(1, 9, (200, 7)) * rng.choice([-1, 1], (200, 7)) * 10.0 ** rng.integers(-5, 3, (200, 7))
    cells = [[style.format(number) for number in row] for row in numbers.tolist()]
    found = plain_decimals("".join(",".join(row) + "\n" for row in cells).encode(), 7)
    assert np.array_equal(found, np.array([[*map(float, row)] for row in cells], np.float32))


@pytest.mark.parametrize(
    "line",
    [
        "1",
        "1,",
        ",1",
        "1,2,3",
        "1,nan",
        '1,"2"',
        "1,2\r",
        "1,-",
        "1,2e",
        "1,2e-",
        "1,2e-99",
        "1,2.3.4",
        "1," + "9" * 30,
    ],
)
def test_anything_else_is_left_to_a_full_reader(line):
    assert plain_decimals(f"10,20\n{line}\n".encode(), 2) is None
