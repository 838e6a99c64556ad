import pytest
import torch

from infomlp.pipeline.training.matrices import MANY_ROWS, column_dots, gram, linear


def assert_close(found, expected):
    assert torch.allclose(found.double(), expected, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("rows", [5, MANY_ROWS + 1])
@pytest.mark.parametrize("columns", [3, 300])
def test_the_products_and_their_gradients_match_float64(rows, columns):
    torch.manual_seed(0)
    values, other = torch.randn(2, rows, columns)
    assert_close(gram(values), values.double().T @ values.double())
    assert_close(column_dots(values, other), (values.double().T @ other.double()).diagonal())

    ours = [torch.randn(shape, requires_grad=True) for shape in [(rows, 7), (7, columns), (columns,)]]
    exact = [part.detach().double().requires_grad_() for part in ours]
    found = linear(*ours, scale=1.5)
    expected = 1.5 * exact[0] @ exact[1] + exact[2]
    assert_close(found, expected)
    for pair in zip(torch.autograd.grad(found, ours, other), torch.autograd.grad(expected, exact, other.double())):
        assert_close(*pair)
