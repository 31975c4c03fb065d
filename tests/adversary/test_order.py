"""A search leaves the meaning of an index alone, and takes the options of a run."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcb
from jaxcb._engine import RunSpec
from jaxcb.adversary import Space, frontier, search
from jaxcb.adversary._growth import SEED_SIZE, shrunk
from jaxcb.adversary._objective import Objective
from jaxcb.training import harden

from .support import ByAction, Rotating

PRIOR = np.array([0.4, 0.5, 0.6])
ENV = jaxcb.TabularEnvironment(np.ones((3, 1)), PRIOR[:, None])
NEAR = Space(near=ENV, radius=0.02)
BRIEF = {"horizon": 40, "iterations": 2, "trial_runs": 4, "runs": 128, "method": "evolution"}


class InAField(ByAction):
    prior: jax.Array

    def index(self, state, task, t, key):
        return (state.mean * state.count + 100 * self.prior) / (state.count + 100)


class InAGlobal(ByAction):
    def index(self, state, task, t, key):
        return (state.mean * state.count + 100 * PRIOR) / (state.count + 100)


class Loyal(Rotating):
    favourite: int = 2

    def act(self, state, task, t, key):
        return jaxcb.Choice(jnp.int32(self.favourite))


@pytest.mark.parametrize(
    "policy", [InAField(PRIOR), pytest.param(InAGlobal(), marks=pytest.mark.slow), Loyal()]
)
def test_a_policy_that_knows_the_best_action_is_not_scrambled(policy):
    # Under a shuffle each would lose about 4.
    assert search(policy, NEAR, **BRIEF).regret < 0.1


@pytest.mark.parametrize(
    ("policy", "options", "tells_apart", "order_matters"),
    [
        (jaxcb.policies.UCB(), {}, False, False),
        (jaxcb.policies.UCB(), {"ties": "first"}, False, True),
        (jaxcb.policies.UCB(), {"told_marginals": np.ones((3, 1))}, True, True),
        (InAField(PRIOR), {}, True, True),
        (InAGlobal(), {}, True, True),
        (Loyal(), {}, False, True),
        (Rotating(), {"shuffle_actions": True}, False, False),
    ],
)
def test_the_objective_knows_when_the_order_matters(policy, options, tells_apart, order_matters):
    objective = Objective(policy, None, NEAR, RunSpec(40, **options), 0)
    assert (objective.tells_actions_apart, objective.order_may_matter) == (
        tells_apart,
        order_matters,
    )


@pytest.mark.slow
@pytest.mark.parametrize(("method", "actions"), [("kinds", 4), ("growth", 30)])
def test_the_best_action_is_moved_away_from_a_favourite(method, actions):
    found = search(Loyal(0), Space(actions, 2), horizon=40, method=method, effort=0.05, runs=128)
    assert found.regret > 38 and found.environment.action_means()[0] < 0.05


@pytest.mark.slow
def test_no_small_table_is_played_by_a_policy_that_names_an_action_beyond_it():
    objective = Objective(Loyal(20), None, Space(30, 2), RunSpec(40), 0)
    assert not shrunk(objective, SEED_SIZE).is_playable()


@pytest.mark.parametrize(
    "options",
    [
        {"ties": "first", "batch_size": 5, "told_marginals": np.eye(2)[[0, 1, 1]]},
        pytest.param({"shuffle_actions": True}, marks=pytest.mark.slow),
    ],
)
def test_the_reported_runs_are_those_of_simulate_with_the_same_options(options):
    policy = Loyal() if "shuffle_actions" in options else "c-ucb"
    found = search(policy, Space(3, 2), **BRIEF, **options)
    same, plain = (
        jaxcb.simulate(policy, found.environment, horizon=40, runs=128, **each)
        for each in (found.options, {})
    )
    assert found.regret == same.mean != plain.mean


@pytest.mark.slow
def test_the_gradient_climbs_against_the_marginals_that_are_told():
    # Told the truth, C-UCB loses little here. Told the reverse, it can lose every round.
    space = Space(marginals=np.eye(2), max_benign_gap=0)
    options = {"iterations": 40, "candidates": 8, "runs": 128, "told_marginals": np.eye(2)[::-1]}
    found = search("c-ucb", space, horizon=200, method="gradient", **options)
    assert found.method == "gradient" and not found.notes
    assert found.smoothed_objective == pytest.approx(found.regret, rel=0.2) and found.regret > 100


@pytest.mark.slow
def test_the_frontier_plays_with_the_options():
    size = {"actions": 4, "horizon": 40, "quick": True, "built_in": False}
    # With no feedback and ties going first, UCB can be kept from the best action nearly throughout.
    assert frontier("ucb", batch_size=40, ties="first", **size).table.overall[0] > 0.9


@pytest.mark.parametrize("call", [search, harden])
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"optimum": 1.0}, "optimum does not apply"),
        ({"told_marginals": np.eye(2)}, "told_marginals contradicts the space"),
        ({"ties": "frist"}, "Did you mean 'first'"),
    ],
)
def test_options_that_do_not_fit_a_space_are_named(call, options, words):
    with pytest.raises(jaxcb.InputError, match=words):
        call("ucb", Space(2, 2, max_marginal_error=0.1), horizon=10, **options)
