"""`check_policy` sets the back end against plain JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxcb
from jaxcb._backends.cpu import reductions
from jaxcb.testing import _backends, check_policy
from tests import users

# The faults and the roundings that are planted here are those of the CPU's rules.
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("on_the_cpu")]


class Sums(users.Optimist):
    def update(self, state, task, choice, outcome):
        counts, sums = super().update(state, task, choice, outcome)
        return counts, sums + jnp.abs(sums + 2).sum() / 1e4


def test_a_wrong_rule_is_found_at_the_size_that_brings_it_out(monkeypatch):
    def wrong(target, combine, table, right=reductions._chain):
        drops_a_row = target.fused and len(table) > reductions.LONGEST_CHAIN
        return right(target, combine, table[1:] if drops_a_row else table)

    large = jaxcb.make_environment("random-benign", actions=40)
    monkeypatch.setattr(reductions, "_chain", wrong)
    with pytest.raises(AssertionError, match=r"'cpu' as in plain JAX.*round . of run 0, policy\[1"):
        check_policy(Sums(), large, horizon=8)


class Tied(jaxcb.IndexPolicy):
    """Every action's index is the same sum in another order, so that rounding chooses."""

    def init(self, task):
        return ()

    def index(self, state, task, t, key):
        terms = jax.random.normal(key, (50,))
        orders = (np.arange(50) + 7 * np.arange(task.actions)[:, None]) % 50
        sums = lax.cond(t >= 0, lambda: terms[orders].sum(1), lambda: jnp.zeros(task.actions))
        halved = lax.while_loop(lambda x: jnp.abs(x).max() > 1, lambda x: x / 2, sums)
        return lax.fori_loop(0, 2, lambda _, x: -x, halved)


def test_a_tie_that_rounding_decides_is_no_alarm(monkeypatch):
    check_policy(Tied(), horizon=8)
    monkeypatch.setattr(_backends, "_DISTURBANCE", 0)
    with pytest.raises(AssertionError, match="action_counts"):
        check_policy(Tied(), horizon=8)
