"""No result depends on where an action is listed, and no index changes its meaning."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcb

MARGINALS = np.repeat([[0.8, 0.2], [0.3, 0.7], [0.5, 0.5]], 2, axis=0)
ENV = jaxcb.TabularEnvironment(MARGINALS, np.tile([0.2, 0.7], (6, 1)))
THREE = jaxcb.TabularEnvironment(np.ones((3, 1)), [[0.4], [0.5], [0.6]])
PRIOR = np.array([0.4, 0.5, 0.6], np.float32)


@pytest.mark.parametrize(
    "policy",
    [
        "ucb",
        "c-ucb",
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in (
                *("hac-ucb:trust_marginals=true", "c-ucb-2-nair", "phased-elimination", "moss"),
                *("corral", "dynamic-balancing", "c-ts", "audit-ucb", "parallel-bandit"),
            )
        ),
    ],
)
def test_random_ties_are_first_ties_in_a_shuffled_order(policy):
    env = jaxcb.make_environment("parallel", causes=3) if policy == "parallel-bandit" else ENV
    random, shuffled = (
        jaxcb.simulate(policy, env, horizon=150, runs=8, **how)
        for how in ({}, {"ties": "first", "shuffle_actions": True})
    )
    np.testing.assert_array_equal(random.action_counts, shuffled.action_counts)
    np.testing.assert_array_equal(random.recommended, shuffled.recommended)


def test_every_order_of_preference_is_equally_likely_and_first_is_the_papers():
    def openings(**how):
        played = jaxcb.simulate("moss", THREE, horizon=3, runs=1200, trajectories=True, **how)
        return list(map(tuple, played.trajectories.actions.tolist()))

    seen = openings()
    assert all(abs(seen.count(each) - 200) < 50 for each in itertools.permutations(range(3)))
    assert set(openings(ties="first")) == {(0, 1, 2)}


@pytest.mark.parametrize("actions", [5, 40, 40_000])
def test_best_action_goes_by_the_tasks_order(actions):
    rng = np.random.default_rng(actions)
    order = rng.permutation(actions).astype(np.int32)
    plain = jaxcb.Task(np.ones((actions, 1)), 10)
    task = plain.replace(tie_order=order, tie_ranks=np.argsort(order).astype(np.int32))
    choose = jax.jit(jaxcb.best_action)
    for index in (-rng.integers(1, 4, actions), np.full(actions, -np.inf)):
        index = index.astype(np.float32)
        assert choose(index, task) == order[index[order].argmax()]
        assert choose(index, plain) == index.argmax()
    assert choose(np.where(order == 2, np.nan, index), task) == -1
    with pytest.raises(jaxcb.InputError, match="leave the task out"):
        jaxcb.best_action(index[1:], task)


@pytest.mark.parametrize("backend", ["cpu", "scan", "cuda-emulated"])
@pytest.mark.slow
def test_many_actions_are_opened_in_the_same_order_on_every_back_end(backend):
    env = jaxcb.TabularEnvironment(np.ones((70, 1)), np.zeros((70, 1)))
    options = {"horizon": 70, "runs": 8, "trajectories": True}
    found = jaxcb.simulate("ucb", env, backend=backend, **options).trajectories.actions
    shuffled = jaxcb.simulate("ucb", env, shuffle_actions=True, backend="scan", **options)
    np.testing.assert_array_equal(found, shuffled.trajectories.actions)


def test_an_unknown_rule_is_refused():
    with pytest.raises(jaxcb.InputError, match=r"ties.*'last'"):
        jaxcb.simulate("ucb", ENV, horizon=1, ties="last")


class Informed(jaxcb.IndexPolicy):
    prior: jax.Array = None

    def init(self, task):
        return jaxcb.Tally.by_action(task)

    def index(self, state, task, t, key):
        return (state.total + 1000 * self.prior) / (state.count + 1000)


class Declared(Informed):
    prior: jax.Array = jaxcb.field(default=None, by_action=True)


class FromAGlobal(Informed):
    def index(self, state, task, t, key):
        return state.mean + PRIOR


class Charged(Informed):
    def index(self, state, task, t, key):
        return state.mean + state.inverse_root

    def update(self, state, task, choice, outcome):
        return state.add(choice.action, outcome._replace(reward=self.prior[choice.action]))


class Weighted(Charged):
    """Its three numbers are not the actions'."""

    update = jaxcb.IndexPolicy.update

    def index(self, state, task, t, key):
        return self.prior @ jnp.stack([state.mean, state.inverse_root, state.mean**2])


def shuffled(policy):
    return jaxcb.simulate(policy, THREE, horizon=50, runs=8, shuffle_actions=True)


@pytest.mark.parametrize("prior", [PRIOR, PRIOR.tolist()])
def test_a_prior_keeps_its_meaning(prior):
    assert jaxcb.simulate(Informed(prior), THREE, horizon=50, runs=8).mean == 0
    assert shuffled(Declared(prior)).mean == 0


@pytest.mark.parametrize(
    ("policy", "table"),
    [
        (Informed(PRIOR), r"Informed\.prior"),
        (Charged(PRIOR), r"Charged\.prior"),
        (FromAGlobal(), r"shape \(3,\)"),
        (jaxcb.policies.DynamicBalancing([Informed(PRIOR), "ucb"]), r"Informed\.prior"),
    ],
)
def test_a_table_that_would_not_follow_a_shuffle_is_refused(policy, table):
    with pytest.raises(jaxcb.InputError, match=rf"{table}.*by_action=True"):
        shuffled(policy)


@pytest.mark.parametrize("policy", [Weighted(PRIOR), Informed(np.full(3, 0.5))])
def test_a_table_that_only_looks_like_one_is_let_through(policy):
    assert (shuffled(policy).action_counts.sum(1) == 50).all()


def test_a_declared_field_must_fit():
    with pytest.raises(jaxcb.InputError, match="each of the 3 actions"):
        shuffled(Declared(np.zeros(4)))
