"""Per-pixel losses: pure, unreduced functions of logits and labels.

Boundary labels are 0 or 1, or a probability, which mixes the two cases. Below, p = sigmoid(logits).
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from doob_jax import orientation


def _weighted_cross_entropy(
    logits: jax.Array, labels: jax.Array, on_boundary: ArrayLike, elsewhere: ArrayLike
) -> jax.Array:
    positive = labels * on_boundary * jax.nn.log_sigmoid(logits)
    negative = (1 - labels) * elsewhere * jax.nn.log_sigmoid(-logits)
    return -(positive + negative)


def _probability_power(logits: jax.Array, exponent: float) -> jax.Array:
    """Returns p ** exponent, with a finite gradient even where p rounds to 0."""
    return jnp.exp(exponent * jax.nn.log_sigmoid(logits))


def balanced_cross_entropy(logits: jax.Array, labels: jax.Array, *, alpha: ArrayLike) -> jax.Array:
    """Returns −α log p on boundaries and −(1 − α) log(1 − p) elsewhere (Xie and Tu 2015).

    Args:
        logits: any shape.
        labels: the same shape.
        alpha: the weight of boundary pixels; usually the share of the other pixels in the batch.
    """
    return _weighted_cross_entropy(logits, labels, alpha, 1 - alpha)


def label_for(probability: Any, *, alpha: float) -> Any:
    """Returns the soft label at which `balanced_cross_entropy` is least for that probability."""
    return (1 - alpha) * probability / (alpha + (1 - 2 * alpha) * probability)


def attention_loss(
    logits: jax.Array, labels: jax.Array, *, alpha: ArrayLike, beta: float = 4.0, gamma: float = 0.5
) -> jax.Array:
    """Returns balanced cross entropy times β^(e^γ), with e = |label − p| (Wang et al. 2018, eq. 2).

    Shapes and `alpha` are those of `balanced_cross_entropy`, which β = 1 gives.
    """
    missed = beta ** _probability_power(-logits, gamma)
    invented = beta ** _probability_power(logits, gamma)
    return _weighted_cross_entropy(logits, labels, alpha * missed, (1 - alpha) * invented)


def focal_loss(
    logits: jax.Array, labels: jax.Array, *, alpha: ArrayLike = 0.25, gamma: float = 2.0
) -> jax.Array:
    """Returns balanced cross entropy times e^γ, where e = |label − p| (Lin et al. 2017).

    Shapes and `alpha` are those of `balanced_cross_entropy`, which γ = 0 gives.
    """
    missed = _probability_power(-logits, gamma)
    invented = _probability_power(logits, gamma)
    return _weighted_cross_entropy(logits, labels, alpha * missed, (1 - alpha) * invented)


def smooth_l1(x: jax.Array, *, sigma: float = 3.0) -> jax.Array:
    """Returns (σx)² / 2 where |x| < 1/σ², and |x| − 1/(2σ²) beyond."""
    inner = jnp.minimum(jnp.abs(x), sigma**-2)
    return 0.5 * (sigma * inner) ** 2 + (jnp.abs(x) - inner)


def orientation_loss(theta: jax.Array, target: jax.Array, *, sigma: float = 3.0) -> jax.Array:
    """Returns smooth L1 of θ − target, or of θ + target past ±π (Wang et al. 2018, eqs. 4 and 5).

    Args:
        theta: predicted angles, unbounded, of any shape.
        target: true angles in (−π, π], of the same shape.
        sigma: see `smooth_l1`.
    """
    overshoots = ((theta > jnp.pi) & (target > 0)) | ((theta < -jnp.pi) & (target < 0))
    return smooth_l1(jnp.where(overshoots, theta + target, theta - target), sigma=sigma)


def tangent_loss(vector: jax.Array, target: jax.Array, *, length: ArrayLike = 1.0) -> jax.Array:
    """Returns the squared distance from `vector` to the true arrow, which has no jump at ±π.

    Args:
        vector: predicted (cos, sin), [..., 2]. Training shortens it where the side is in doubt.
        target: true angles, [...].
        length: of the true arrow; a teacher's is less than 1.
    """
    x, y = orientation.tangent(target)
    return (vector[..., 0] - length * x) ** 2 + (vector[..., 1] - length * y) ** 2
