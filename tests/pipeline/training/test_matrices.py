import pytest
import torch

from infomlp.pipeline.training.matrices import MANY_ROWS, linear, scaled_with_product


def assert_close(found, expected):
    assert torch.allclose(found.double(), expected, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("rows", [5, MANY_ROWS + 1])
@pytest.mark.parametrize("columns", [3, 300])
def test_a_layer_and_its_gradients_match_float64(rows, columns):
    torch.manual_seed(0)
    other = torch.randn(rows, columns)
    ours = [torch.randn(shape, requires_grad=True) for shape in [(rows, 7), (7, columns), (columns,)]]
    exact = [part.detach().double().requires_grad_() for part in ours]
    found = linear(*ours, scale=1.5)
    expected = 1.5 * exact[0] @ exact[1] + exact[2]
    assert_close(found, expected)
    for pair in zip(torch.autograd.grad(found, ours, other), torch.autograd.grad(expected, exact, other.double())):
        assert_close(*pair)


@pytest.mark.parametrize("scale", [1, 0.3])
def test_scaled_weights_have_the_gradient_that_differences_give(scale):
    torch.manual_seed(0)
    values, row = torch.randn(6, 5, dtype=torch.float64).split([5, 1])

    def layer(weight):
        scaled, product = scaled_with_product(weight, scale, row[0])
        return values @ scaled - product

    weight = torch.randn(5, 3, dtype=torch.float64, requires_grad=True)
    assert torch.allclose(layer(weight), (values - row) @ weight * scale)
    assert torch.autograd.gradcheck(layer, weight)
