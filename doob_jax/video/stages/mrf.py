"""Loopy belief propagation on the binary Markov random field of edgelets (the paper's eq. 6)."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

_ITERATIONS = 20
_DAMPING = 0.3
_CERTAIN = 1e-3  # forests can return exactly 0 or 1
_LEAST_CELL = 0.02  # the two forests can disagree, which would make a cell negative
_MIN_PADDED = 4096


def _logit(probability: np.ndarray) -> np.ndarray:
    """Returns finite log-odds."""
    probability = np.clip(probability, _CERTAIN, 1 - _CERTAIN)
    return np.log(probability / (1 - probability))


def pair_potentials(both: np.ndarray, unary: np.ndarray, coupling: float) -> np.ndarray:
    """Returns log potentials [P, 2, 2] from the probabilities that `both` edgelets are boundaries.

    That probability and the two `unary` ones [P, 2] fix a joint table. The unary terms are in the
    field already, so the table is divided by their product. It is raised to the power `coupling`,
    because neighbouring pairs see the same evidence.
    """
    first, second = unary.T
    cells = np.stack([1 - first - second + both, second - both, first - both, both], axis=1)
    cells = np.maximum(cells, _LEAST_CELL)
    joint = (cells / cells.sum(axis=1, keepdims=True)).reshape(-1, 2, 2)
    states = np.maximum(np.stack([1 - unary, unary], axis=2), _LEAST_CELL)
    return coupling * np.log(joint / (states[:, 0, :, None] * states[:, 1, None, :]))


def marginals(
    unary: np.ndarray, pairs: np.ndarray, potentials: np.ndarray, iterations: int = _ITERATIONS
) -> np.ndarray:
    """Returns each node's probability of being on, by sum-product message passing.

    Args:
        unary: [E], each node's own probability.
        pairs: [P, 2], the nodes of each link.
        potentials: [P, 2, 2], log potentials indexed by the states of those two nodes.
        iterations: rounds of damped parallel updates.
    """
    # Few sizes mean few compilations. Padded links have flat potentials and so send nothing.
    size = max(_MIN_PADDED, 1 << max(len(unary), len(pairs), 1).bit_length())

    def padded(array: np.ndarray, dtype: type) -> np.ndarray:
        result: np.ndarray = np.zeros((size, *array.shape[1:]), dtype)
        result[: len(array)] = array
        return result

    beliefs = _propagate(
        padded(_logit(unary), np.float32),
        padded(pairs, np.int32).T,
        padded(np.exp(potentials), np.float32).transpose(1, 2, 0)
        + (np.arange(size, dtype=np.float32) >= len(pairs)),
        iterations,
    )
    return np.asarray(beliefs)[: len(unary)]


@functools.partial(jax.jit, static_argnames="iterations")
def _propagate(
    evidence: jax.Array, ends: jax.Array, tables: jax.Array, iterations: int
) -> jax.Array:
    """Messages [2, P] are log-odds, and `messages[i]` arrives at the nodes `ends[i]`."""
    # [direction, receiver's state, sender's state, P]
    tables = jnp.stack([tables, tables.transpose(1, 0, 2)])

    def beliefs(messages: jax.Array) -> jax.Array:
        return evidence.at[ends].add(messages, mode="promise_in_bounds")

    def step(_: int, messages: jax.Array) -> jax.Array:
        on = jax.nn.sigmoid(beliefs(messages)[ends] - messages)[::-1, None]
        sent = tables[:, :, 0] * (1 - on) + tables[:, :, 1] * on
        return _DAMPING * messages + (1 - _DAMPING) * jnp.log(sent[:, 1] / sent[:, 0])

    messages = jax.lax.fori_loop(0, iterations, step, jnp.zeros(ends.shape))
    return jax.nn.sigmoid(beliefs(messages))
