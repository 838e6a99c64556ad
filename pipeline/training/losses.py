"""The label loss, and the estimators of the information that Z and Z_aug share."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

# BatchNorm's 1e-5 exceeds the variance of Z_aug, and costs many points of accuracy.
EPSILON = 1e-8
NCE_TEMPERATURE = 0.5  # SimCLR's
ROUNDED_CORNER = 0.05  # in deviations: absolute errors below this count as squares, so that the steps settle
SURE = 0.4  # a network teaches itself only the answers that it gives at least this probability
SHARPENING = 0.2  # the temperature of those answers
CRITIC_LIMIT = 5  # on the size of a score, so that no single pair decides the bound


def row_losses(logits: Tensor, targets: Tensor, multilabel: bool, class_weights: Tensor | None = None) -> Tensor:
    """Each row's cross-entropy against probabilities. A class's weight falls on its positive rows."""
    if multilabel:
        # Summed over classes. A mean shrinks with their number, until the graph terms drown the labels.
        each = functional.binary_cross_entropy_with_logits(logits, targets, pos_weight=class_weights, reduction="none")
        return each.sum(1)
    weighted = targets if class_weights is None else targets * class_weights
    return -(weighted * logits.log_softmax(1)).sum(1)


def number_losses(outputs: Tensor, targets: Tensor, metric: str) -> Tensor:
    """Each row's error, whose least is at the median for MAE and else at the mean. Both are (rows, 1), and scaled."""
    if metric == "mae":
        return functional.smooth_l1_loss(outputs, targets, reduction="none", beta=ROUNDED_CORNER)[:, 0]
    return (outputs - targets).square()[:, 0] / 2


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """0 where the mask is empty: a batch may have no label."""
    return (values * mask).sum() / mask.sum().clamp_min(1)


def inconsistency(logits: Tensor, calm_logits: Tensor) -> Tensor:
    """How far the answers under noise are from a sharper form of those without it, where those are sure."""
    is_sure = calm_logits.softmax(1).amax(1) > SURE
    gaps = logits.softmax(1) - (calm_logits / SHARPENING).softmax(1)
    return (gaps.square().sum(1) * is_sure).mean()


def _centred(z: Tensor) -> Tensor:
    z = z.float()
    return z - z.mean(0)


class _Decorrelation(torch.autograd.Function):
    """alpha ||Z~ - Z~_aug||^2 + beta sum over p != q of (Z~^T Z~)_pq^2, with its gradient in closed form.

    Z~ = U s, where U is Z less its column means and s = (sum of U^2 + n epsilon)^-1/2; likewise Z~_aug = V t.
    The column statistics are float32. Only the two matrix products take the inputs' precision.
    """

    @staticmethod
    def forward(context: Any, z: Tensor, z_aug: Tensor, alpha: float, beta: float) -> Tensor:
        u = _centred(z)
        v = _centred(z_aug)
        low = u.to(z.dtype)
        products = (low.T @ low).float()
        uu = products.diagonal() if low is u else (u * u).sum(0)
        vv = (v * v).sum(0)
        uv = (u * v).sum(0)
        s = (uu + len(u) * EPSILON).rsqrt()
        t = (vv + len(u) * EPSILON).rsqrt()
        uu = uu * s * s
        vv = vv * t * t
        uv = uv * s * t
        correlation = (products * s * s[:, None]).fill_diagonal_(0)
        crossed = correlation.square().sum(0)
        own = (2 * alpha * (1 - uu + uv) - 4 * beta * crossed) * s * s
        own_aug = 2 * alpha * (1 - vv + uv) * t * t
        other = -2 * alpha * s * t
        mixing = 4 * beta * correlation * s * s[:, None]
        # The gradient of Z is U own + V other + U mixing, and that of Z_aug is V own_aug + U other.
        context.save_for_backward(u, v, low, own, own_aug, other, mixing)
        return alpha * (uu + vv - 2 * uv).sum() + beta * crossed.sum()

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor, Tensor, None, None]:
        u, v, low, own, own_aug, other, mixing = context.saved_tensors
        gradient = (u * (outer * own)).addcmul_(v, outer * other).to(low.dtype)
        gradient.addmm_(low, (outer * mixing).to(low.dtype))
        gradient_aug = v.mul_(outer * own_aug).addcmul_(u, outer * other).to(low.dtype)
        return gradient, gradient_aug, None, None


def decorrelation(z: Tensor, z_aug: Tensor, alpha: float, beta: float) -> Tensor:
    return _Decorrelation.apply(z, z_aug, alpha, beta)


def _standardised(z: Tensor) -> Tensor:
    z = z.float()
    return (z - z.mean(0)) * (z.var(0, correction=0) + EPSILON).rsqrt()


def info_nce(z: Tensor, z_aug: Tensor) -> Tensor:
    """Each row has to pick its own other view out of the batch."""
    u, v = (functional.normalize(_standardised(view)).to(z.dtype) for view in (z, z_aug))
    return functional.cross_entropy((u @ v.T).float() / NCE_TEMPERATURE, torch.arange(len(u), device=u.device))


def mine(z: Tensor, z_aug: Tensor, critic: Tensor) -> Tensor:
    """The negative of the Donsker-Varadhan bound, with a bilinear critic squashed to keep its exponential in range."""
    u = _standardised(z) @ critic
    v = _standardised(z_aug)

    def scores(partners: Tensor) -> Tensor:
        return CRITIC_LIMIT * ((u * partners).mean(1) / CRITIC_LIMIT).tanh()

    joint = scores(v)
    apart = scores(v.roll(1, 0))
    return apart.exp().mean().log() - joint.mean()
