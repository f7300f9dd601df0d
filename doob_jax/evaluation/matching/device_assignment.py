"""Optimal one-to-one matching in JAX: many shortest augmenting paths at a time.

Each round has two parts.

1. Every true pixel finds its cheapest way out: take a free predicted pixel, stay unpaired, or take
   a pixel whose owner then takes a way out of its own. These ways form trees.
2. In every tree that holds waiting true pixels, one moves in, and all along its way move on.

Paths in different trees share no pixel and all are shortest, so the matching stays optimal.
Each round settles at least one waiting pixel, and the loops end only when none is left: there is
no step limit and no approximation. Only integers and minima are used, so results repeat exactly.

A way out is one integer, so that a scatter-minimum can improve it. From the high bits down: its
cost, whether the neighbours have yet to hear of it, and which offset it starts with.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from doob_jax.orientation import Array

GROUP = 64  # one true pixel in this many tells its neighbours at each step
UNROLL = 16  # steps between looks at whether any are left; a look stalls a GPU
AXES = ("threshold", "annotation")  # the `vmap` axes under which `assign` runs
NEVER = jnp.iinfo(jnp.int32).max


class Tables(NamedTuple):
    """One annotation's graph, padded to N true pixels, M predicted ones and K offsets.

    Predicted pixel 0 stands for none, and so does the last offset.
    """

    preds: Array  # [N, K], the predicted pixel at each offset from a true one
    edges: Array  # [M, D], true pixel × K + offset for each edge of a predicted one; else N × K


class _State(NamedTuple):
    waiting: jax.Array  # bool [N], neither paired nor found to be best left unpaired
    mate: jax.Array  # [N]
    paid: jax.Array  # [N], the cost of the pair
    way: jax.Array  # [N]
    stale: jax.Array  # bool [N], whether `way` must be found again


def assign(tables: Tables, kept: jax.Array, costs: jax.Array, reward: jax.Array) -> jax.Array:
    """Returns the predicted pixel [N] that each true one pairs with, or 0.

    Args:
        tables: the graph.
        kept: bool [M], the predicted pixels that take part.
        costs: [K], of a pair at each offset. K is a power of 2, and 2 × K × `reward` < 2³¹.
        reward: the cost of a true pixel that stays unpaired.
    """

    def play_round(state: _State) -> _State:
        way = _first_ways(state, tables, kept, costs, reward)
        way = _spread(state._replace(way=way), tables, costs, reward)
        return _move(state._replace(way=way), tables, costs)

    everyone = jnp.ones(len(tables.preds), bool)
    zeros = jnp.zeros(len(tables.preds), jnp.int32)
    start = _State(waiting=everyone, mate=zeros, paid=zeros, way=zeros, stale=everyone)
    return lax.while_loop(lambda state: _anywhere(state.waiting), play_round, start).mate


def _first_ways(
    state: _State, tables: Tables, kept: jax.Array, costs: jax.Array, reward: jax.Array
) -> jax.Array:
    """Gives each stale pixel its best way out over free pixels and ways that still hold."""
    width = len(costs)
    eviction = jnp.where(state.stale, reward, state.way // (2 * width) - state.paid)
    price = jnp.where(kept, 0, reward).at[_held(state, tables)].set(eviction, mode="drop")
    ways = jnp.minimum(price[tables.preds] + costs, reward) * (2 * width) + jnp.arange(width)
    best = ways.min(axis=1)
    best = jnp.where(best < reward * (2 * width), best, reward * (2 * width) + width - 1)
    return jnp.where(state.stale, best + width * (state.mate > 0), state.way)


def _spread(state: _State, tables: Tables, costs: jax.Array, reward: jax.Array) -> jax.Array:
    """Passes better ways on to neighbours until no way can be bettered (Bellman–Ford)."""
    truths, width = tables.preds.shape
    groups = truths // GROUP
    members = jnp.arange(truths).reshape(GROUP, groups)
    last = jnp.arange(tables.edges.shape[1]) == tables.edges.shape[1] - 1

    def tell_neighbours(_: int, way: jax.Array) -> jax.Array:
        news = jnp.where(way & width, way, NEVER).reshape(GROUP, groups)
        best, teller = lax.reduce((news, members), (NEVER, truths), _lesser, [0])
        best, teller = best[:, None], teller[:, None]
        edges = tables.edges[state.mate[teller[:, 0]]]
        offset = edges & (width - 1)
        cost = best // (2 * width) - state.paid[teller] + costs[offset]
        offer = cost * (2 * width) + width + offset
        listener = jnp.where(cost < reward, edges // width, truths)
        # The last edge is always spare, and marks the teller's own news as told.
        listener, offer = jnp.where(last, teller, listener), jnp.where(last, best - width, offer)
        return way.at[jnp.where(best == NEVER, truths, listener)].min(offer, mode="drop")

    return lax.while_loop(
        lambda way: _anywhere(way & width),
        lambda way: lax.fori_loop(0, UNROLL, tell_neighbours, way, unroll=True),
        state.way,
    )


def _move(state: _State, tables: Tables, costs: jax.Array) -> _State:
    """Augments along one path in each tree of ways."""
    truths, width = tables.preds.shape
    own = jnp.arange(truths)
    offset = state.way & (width - 1)
    wanted = tables.preds[own, offset]
    owner = jnp.full(len(tables.edges), -1).at[_held(state, tables)].set(own, mode="drop")[wanted]

    # By doubling, each pixel learns the end of its way, and the first waiting pixel behind it.
    def double(carry: tuple) -> tuple:
        _, ahead, first = carry
        first = first.at[jnp.where(first == NEVER, truths, ahead)].min(first, mode="drop")
        return _anywhere(ahead[ahead] != ahead), ahead[ahead], first

    rank = jnp.where(state.waiting, offset * truths + own, NEVER)  # short steps go first
    start = (jnp.array(True), jnp.where(owner < 0, own, owner), rank)
    _, end, first = lax.while_loop(lambda carry: carry[0], double, start)

    # Ways that end at the same free pixel are one tree.
    claim = jnp.where((owner < 0) & (wanted > 0), wanted, len(tables.edges))
    winners = jnp.full(len(tables.edges), NEVER).at[claim].min(first, mode="drop")
    winner = jnp.where(wanted > 0, winners[wanted], first)[end]
    used = winner != NEVER
    moves = used & (first == winner)
    return _State(
        waiting=state.waiting & ~moves,
        mate=jnp.where(moves, wanted, state.mate),
        paid=jnp.where(moves, costs[offset], state.paid),
        way=state.way,
        stale=used,
    )


def _anywhere(flags: jax.Array) -> jax.Array:
    """Returns whether any problem of the batch has a flag set. Spare steps change nothing."""
    return lax.pmax(flags.any().astype(jnp.int32), AXES) > 0


def _held(state: _State, tables: Tables) -> jax.Array:
    """Returns `mate`, with the unpaired out of bounds so that a scatter drops them."""
    return jnp.where(state.mate > 0, state.mate, len(tables.edges))


def _lesser(left: tuple, right: tuple) -> tuple:
    wins = (left[0] < right[0]) | ((left[0] == right[0]) & (left[1] < right[1]))
    return jnp.where(wins, left[0], right[0]), jnp.where(wins, left[1], right[1])
