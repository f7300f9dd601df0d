"""The device matcher: thresholds, thinning, matching and counts in JAX.

Arrays are padded to a few sizes, so that images of many sizes share compiled programs.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.experimental
import jax.numpy as jnp
import numpy as np
from jax import lax

from doob_jax.errors import UserError
from doob_jax.evaluation.matching import bits
from doob_jax.evaluation.matching.counts import count
from doob_jax.evaluation.matching.device_assignment import AXES, Tables, assign
from doob_jax.evaluation.matching.graph import link, renumber
from doob_jax.evaluation.matching.problem import Problem
from doob_jax.orientation import Array

_SWITCHES: Any = jax if hasattr(jax, "enable_x64") else jax.experimental  # it moved in JAX 0.8
enable_x64 = _SWITCHES.enable_x64

MIN_PIXELS = 1 << 14
MIN_TRUTHS = 1 << 9
# Sparse truth is padded to what is usual in an image of its size, up to that of a BSDS image.
PIXELS_A_TRUTH, USUAL_TRUTHS = 48, 1 << 12
# Thresholds × entries of `Tables.preds` that are solved at once. A batch steps until its slowest
# member is done, which on a CPU only costs time and memory.
MAX_BATCH = 1 << 30
MAX_CPU_BATCH = 1 << 20


class Layout(NamedTuple):
    """An image's A annotations, padded. P predicted pixels are within reach of any."""

    tables: Tables  # [A, …]
    columns: Array  # [A, M], each table's predicted pixels among the P
    kept: Array  # uint32 [words, P]
    theta: Array  # [P]
    truth_theta: Array  # [A × N]
    total_truth: Array
    costs: Array  # [K]
    reward: Array


def match(problem: Problem, levels: np.ndarray, thin: bool) -> np.ndarray:
    """Returns an image's counts [9, T] at rising float32 `levels` [T]."""
    with enable_x64(False):  # whatever the caller's own program uses
        kept, total_pred = _threshold(problem, levels, thin)
        layout = jax.device_put(_lay_out(problem, kept))
        budget = MAX_CPU_BATCH if jax.default_backend() == "cpu" else MAX_BATCH
        batches = -(-len(levels) // max(budget // layout.tables.preds.size, 1))
        thresholds = np.resize(np.arange(len(levels)), (batches, -(-len(levels) // batches)))
        counts = [_solve(layout, batch, total_pred[batch]) for batch in thresholds]
    return np.concatenate(counts, axis=1)[:, : len(levels)]


def _threshold(problem: Problem, levels: np.ndarray, thin: bool) -> tuple[np.ndarray, np.ndarray]:
    strength = _padded(problem.strength, _bucket(len(problem.strength), MIN_PIXELS), 0)
    return jax.device_get(_keep(strength, levels, problem.stride, thin))


def _lay_out(problem: Problem, kept: np.ndarray) -> Layout:
    pixels = np.append(0, np.flatnonzero(kept.any(axis=0)))
    graphs = list(link(problem, pixels))
    degrees = [np.diff(graph.start[graph.truths :]) for graph in graphs]
    rows = len(graphs) if len(graphs) < 3 else _bucket(len(graphs), 3)
    usual = _bucket(min(len(problem.strength) // PIXELS_A_TRUTH, USUAL_TRUTHS), MIN_TRUTHS)
    truths = _bucket(max(graph.truths for graph in graphs), usual)
    preds = _bucket(max(map(len, degrees)) + 1, 4 * truths)
    width = _bucket(len(problem.offsets) + 1, 64)
    depth = _bucket(max(degree.max(initial=0) for degree in degrees) + 1, 64)
    if width * max(2 * problem.reward + 2, truths + 1) >= 2**31:
        raise UserError("too large for the device matcher's 32-bit arithmetic; use the host's")

    tables = np.zeros((rows, truths, width), np.int32)
    edges = np.full((rows, preds, depth), truths * width, np.int32)
    columns = np.zeros((rows, preds), np.int32)
    for row, (graph, degree) in enumerate(zip(graphs, degrees, strict=True)):
        from_preds, nodes = slice(graph.start[graph.truths], None), slice(1, len(degree) + 1)
        steps, origins = graph.step[from_preds], np.repeat(graph.origin[graph.truths :], degree)
        entries = graph.node_at[origins - problem.offsets[steps]] * width + steps
        tables[row].ravel()[entries] = np.repeat(np.arange(preds)[nodes], degree)
        edges[row, nodes][np.arange(depth) < degree[:, None]] = entries
        columns[row, nodes] = graph.column[graph.truths :]
    in_reach, rank = renumber(columns, len(pixels))
    near = _padded(pixels[in_reach], rows * preds, 0)
    sizes = _padded(np.array([graph.truths for graph in graphs]), rows, 0)
    truth_theta = np.full((rows, truths), np.nan, np.float32)
    truth_theta[np.arange(truths) < sizes[:, None]] = problem.truth_theta
    return Layout(
        tables=Tables(tables, edges),
        columns=rank[columns],
        kept=np.take(kept, near, axis=1),
        theta=problem.theta_at(near),
        truth_theta=truth_theta.ravel(),
        total_truth=np.int32(sizes.sum()),
        costs=_padded(problem.costs, width, problem.reward),
        reward=np.int32(problem.reward),
    )


@functools.partial(jax.jit, static_argnames="thin")
def _keep(strength: jax.Array, levels: jax.Array, stride: int, thin: bool) -> tuple:
    """Returns the bits of the pixels that each threshold keeps, and how many they are."""

    def thin_once(carry: tuple) -> tuple:
        before = kept = carry[1]
        for half in range(2):
            around = (jnp.roll(kept, -offset, axis=1) for offset in bits.ring(stride, half))
            kept &= ~bits.removable(*around)
        return (kept != before).any(), kept

    kept = bits.threshold(strength, levels)
    if thin:
        _, kept = lax.while_loop(lambda carry: carry[0], thin_once, (jnp.array(True), kept))
    return kept, bits.totals(kept, len(levels))


@jax.jit
def _solve(layout: Layout, thresholds: jax.Array, total_pred: jax.Array) -> jax.Array:
    """Returns the counts [9, T] at the thresholds with these numbers."""
    partners = _pair_up(layout, thresholds).reshape(len(thresholds), -1)
    return count(partners, total_pred, layout.theta, layout.total_truth, layout.truth_theta)


def _pair_up(layout: Layout, thresholds: jax.Array) -> jax.Array:
    """Returns [T, A, N]: each true pixel's partner among the P, or 0."""

    def partners_of(threshold: jax.Array, tables: Tables, columns: jax.Array) -> jax.Array:
        word, bit = jnp.divmod(threshold.astype(jnp.uint32), bits.WORD)
        kept = (layout.kept[word, columns] >> bit) & 1 == 1
        return columns[assign(tables, kept, layout.costs, layout.reward)]

    over_annotations = jax.vmap(partners_of, (None, 0, 0), axis_name=AXES[1])
    over_thresholds = jax.vmap(over_annotations, (0, None, None), axis_name=AXES[0])
    return over_thresholds(thresholds, layout.tables, layout.columns)


def _bucket(size: int, least: int) -> int:
    """Returns the first of `least`, 2 × `least`, 4 × `least`, … that holds `size`."""
    return least << (max(int(size) - 1, 0) // least).bit_length()


def _padded(values: np.ndarray, size: int, fill: int) -> np.ndarray:
    return np.pad(values, (0, size - len(values)), constant_values=fill)
