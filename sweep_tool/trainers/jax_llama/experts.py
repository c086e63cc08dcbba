"""Routing tokens to experts with arrays of fixed shapes. Every token gets all of its `top_k` experts, and no others.

Each expert's tokens are laid out in groups of one size, of which the last is filled up with zeros. That adds a quarter
to the experts' work, whatever their number.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

_GROUPS_PER_EXPERT = 4  # if the experts are used evenly


class Routing(NamedTuple):
    gates: Array  # (sequences, seq_len, top_k)
    chosen: Array  # the expert of each gate
    imbalance: Array  # as in the PyTorch trainer


def route(x: Array, router: Array, top_k: int) -> Routing:
    shares = jax.nn.softmax(jnp.matmul(x.astype(jnp.float32), router.T, precision="highest"))
    gates, chosen = jax.lax.top_k(shares, top_k)
    total = gates.sum(-1, keepdims=True)
    gates = gates / (total if top_k > 1 else jax.lax.stop_gradient(total))
    loads = jax.nn.one_hot(chosen, len(router)).mean((1, 2))
    return Routing(gates, chosen, len(router) * (loads * shares.mean(1)).sum(-1).mean())


class Groups(NamedTuple):
    experts: Array  # of each group
    tokens: Array  # (groups, size): the token in each place. An empty place has one past the last.
    places: Array  # of each choice of each token, counted through all groups

    def gather(self, by_token: Array) -> Array:
        return by_token.at[self.tokens].get(mode="fill", fill_value=0)


def grouped(chosen: Array, experts: int) -> Groups:
    top_k, choices = chosen.shape[-1], chosen.reshape(-1)
    size = -(-len(choices) // (_GROUPS_PER_EXPERT * experts))
    count = len(choices) // size + experts
    marks = jax.nn.one_hot(choices, experts, dtype=jnp.int32)
    ranks = (marks * (marks.cumsum(0) - 1)).sum(-1)  # among the choices of the same expert
    needed = -(-marks.sum(0) // size)
    ends = needed.cumsum()
    places = (ends - needed)[choices] * size + ranks
    tokens = jnp.full(count * size, len(choices) // top_k).at[places].set(jnp.arange(len(choices)) // top_k)
    owners = jnp.minimum((jnp.arange(count)[:, None] >= ends).sum(-1), experts - 1)
    return Groups(owners, tokens.reshape(count, size), places)
