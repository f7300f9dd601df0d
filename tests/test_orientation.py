"""The left rule."""

import jax.numpy as jnp
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from doob_jax import orientation

angles = st.floats(-20, 20)
quick = settings(max_examples=50, derandomize=True, deadline=None)


def same_direction(first, second):
    return np.allclose(orientation.tangent(first), orientation.tangent(second), atol=1e-6)


@quick
@given(angles)
def test_wrap_keeps_the_direction_within_the_range(theta):
    wrapped = orientation.wrap(theta)
    assert -np.pi - 1e-12 < wrapped <= np.pi + 1e-12
    assert same_direction(wrapped, theta)


def test_half_a_turn_is_plus_pi_in_every_array_type():
    for array in (np.array([np.pi, -np.pi]), np.float32([np.pi, -np.pi]), jnp.array([-np.pi])):
        assert (orientation.wrap(array) > 0).all()
        assert (orientation.flip(array) > 0).all()


def test_an_arrow_to_the_right_has_its_occluder_above():
    assert orientation.normal(0.0) == (0, -1)
    assert orientation.from_normal(0.0, -1.0) == 0


@quick
@given(angles)
def test_flip_and_rotate_are_the_general_transform(theta):
    mirror, turn = np.array([[-1, 0], [0, 1]]), np.array([[0, 1], [-1, 0]])
    assert same_direction(orientation.flip(theta), orientation.transform(theta, mirror))
    assert same_direction(orientation.rotate(theta, 1), orientation.transform(theta, turn))
    arrows = orientation.flip_arrows(orientation.as_arrows(np.array([theta])))
    assert same_direction(orientation.from_tangent(*arrows), orientation.flip(theta))


def test_agreement_crosses_the_seam_and_unknown_agrees_with_nothing():
    found = orientation.agree(np.array([3.1, 0.0, np.nan]), np.array([-3.1, 2.0, 0.0]))
    assert found.tolist() == [True, False, False]
