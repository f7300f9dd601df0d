"""The losses against their formulas, and their gradients at the extremes."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from doob_jax import losses
from doob_jax.models.layers import Outputs
from doob_jax.training.objective import Objective

LOGITS = jnp.array(np.random.default_rng(0).normal(0, 3, 200), jnp.float32)
LABELS = jnp.array(np.random.default_rng(1).random(200) < 0.5, jnp.float32)
BOUNDARY_LOSSES = [losses.attention_loss, losses.balanced_cross_entropy, losses.focal_loss]


def test_attention_loss_is_equation_2():
    p = 1 / (1 + np.exp(-np.float64(LOGITS)))
    on, off = -0.9 * 4 ** (1 - p) ** 0.5 * np.log(p), -0.1 * 4 ** (p**0.5) * np.log(1 - p)
    found = losses.attention_loss(LOGITS, LABELS, alpha=0.9)
    np.testing.assert_allclose(found, np.where(LABELS, on, off), rtol=1e-4)


def test_both_modulated_losses_reduce_to_cross_entropy():
    balanced = losses.balanced_cross_entropy(LOGITS, LABELS, alpha=0.8)
    attention = losses.attention_loss(LOGITS, LABELS, alpha=0.8, beta=1.0)
    focal = losses.focal_loss(LOGITS, LABELS, alpha=0.8, gamma=0.0)
    np.testing.assert_allclose([attention, focal], [balanced, balanced], rtol=1e-6)


def test_focal_loss_is_optax_s():
    expected = optax.sigmoid_focal_loss(LOGITS, LABELS, alpha=0.25, gamma=2.0)
    np.testing.assert_allclose(losses.focal_loss(LOGITS, LABELS), expected, rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize("loss", BOUNDARY_LOSSES)
@pytest.mark.parametrize("label", [0.0, 1.0])
def test_gradients_are_finite_and_point_to_the_label(loss, label):
    logits = jnp.array([-1e4, -100.0, -17.0, 0.0, 17.0, 100.0, 1e4])
    gradient = jax.vmap(jax.grad(functools.partial(loss, labels=label, alpha=0.9)))(logits)
    assert np.isfinite(gradient).all()
    assert (gradient * (1 - 2 * label) >= 0).all()
    assert abs(gradient[0 if label else -1]) > 0.05


def test_smooth_l1_is_continuous_where_it_switches():
    found = losses.smooth_l1(jnp.array([0.05, 1 / 9 - 1e-6, 1 / 9 + 1e-6, -2.0]))
    np.testing.assert_allclose(found, [0.5 * 0.15**2, 1 / 18, 1 / 18, 2 - 1 / 18], rtol=1e-4)
    slopes = jax.vmap(jax.grad(losses.smooth_l1))(jnp.array([0.0, 0.05, 1 / 9, -2.0]))
    np.testing.assert_allclose(slopes, [0, 0.45, 1, -1], atol=1e-6)


def test_orientation_loss_penalises_overshooting_pi():
    theta, target = jnp.array([3.5, -3.5, 3.5, 1.0]), jnp.array([3.0, -3.0, -3.0, 3.0])
    expected = np.array([6.5, 6.5, 6.5, 2.0]) - 1 / 18
    np.testing.assert_allclose(losses.orientation_loss(theta, target), expected, rtol=1e-6)


def test_tangent_loss_has_no_seam():
    found = losses.tangent_loss(jnp.array([-1.0, 0.0]), jnp.array([np.pi, -np.pi, 0.0]))
    np.testing.assert_allclose(found, [0, 0, 4], atol=1e-6)


def random_case(channels, share):
    rng = np.random.default_rng(0)
    shape = (2, 6, 7)
    outputs = Outputs(jnp.array(rng.normal(size=shape)), jnp.zeros((*shape, channels)))
    boundary, theta = rng.random(shape) < share, rng.uniform(-3, 3, shape)
    return outputs, {"boundary": boundary, "theta": theta, "valid": np.ones(shape, bool)}


def test_doobnet_sums_over_pixels_and_divides_by_images():
    outputs, batch = random_case(1, 0.2)
    labels = batch["boundary"]
    edges = losses.attention_loss(outputs.logits, labels * 1.0, alpha=1 - labels.mean()).sum()
    angles = losses.smooth_l1(batch["theta"][labels]).sum()
    np.testing.assert_allclose(Objective()(outputs, batch), [edges / 2, angles / 4], rtol=1e-5)


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("per", ["image", "boundary_pixel"])
@pytest.mark.parametrize("share", [0.0, 0.3])
def test_no_boundary_or_no_known_angle_gives_finite_gradients(channels, per, share):
    outputs, batch = random_case(channels, share)
    batch["theta"] *= np.nan
    gradients = jax.grad(lambda outputs: sum(Objective(per=per)(outputs, batch)))(outputs)
    assert np.isfinite(gradients.logits).all()
    assert not gradients.orientation.any()
