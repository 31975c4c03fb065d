"""Spaces from a network, and from a function."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcb
from jaxcb import causal
from jaxcb.adversary import Space, search
from jaxcb.plots import plot_search

from .support import FIGURE_1D, Rotating, figure_1d

ASIA = causal.make_problem("asia")


@pytest.mark.parametrize(
    "limits",
    [
        {"min_probability": 0.1},
        {"radius": 0.05, "min_probability": 0.02},
        {"radius": 0.2, "vary": ["lung", "dysp"]},
    ],
    ids=str,
)
def test_every_network_meets_the_limits_and_reaches_them(limits):
    region = Space.from_network(ASIA.network, **ASIA.arguments, **limits)._region
    points = np.repeat([0, 1, 5, 1e6], 10)[:, None] * np.random.default_rng(0).normal(
        size=(40, region.size)
    )
    networks = [region.parameters(point) for point in points]
    floor, radius = limits.get("min_probability", 0), limits.get("radius", 1)
    for node in ASIA.network.nodes:
        tables = np.array([each.table(node) for each in networks])
        distance = np.abs(tables - ASIA.network.table(node)).max()
        if node not in limits.get("vary", [node]):
            assert distance < 1e-15
            continue
        assert tables.min() >= floor - 1e-12
        assert distance <= radius + 1e-12
        # An X-ray affects nothing that the learner sees.
        if node != "xray":
            assert min(tables.min() - floor, radius - distance) < 1e-5


def test_a_batch_and_a_traced_member_are_the_bandits_of_their_networks():
    question = ASIA.arguments | {"reward": ("dysp", [-2, 3])}
    space = Space.from_network(ASIA.network, **question, vary=["smoke", "bronc", "dysp"])
    points = np.random.default_rng(0).normal(size=(33, space._region.size))
    batch, traced = space._environment(points), jax.jit(space._environment)(points[32])
    exact = jaxcb.from_network(space._region.parameters(points[32]), **question)
    for env in (batch[32], traced):
        np.testing.assert_allclose(env.marginals, exact.marginals, atol=1e-6)
        np.testing.assert_allclose(env.means, exact.means, atol=1e-5)
        np.testing.assert_allclose(env.rewards.cumulative, exact.rewards.cumulative, atol=1e-6)
        assert (env.reward_range, env.action_labels) == ((-2, 3), exact.action_labels)


@pytest.mark.slow
def test_a_hidden_cause_costs_c_ucb_most_of_the_reward():
    space = Space.from_network(figure_1d(), **FIGURE_1D, min_probability=0.1)
    found = search("c-ucb", space, horizon=2000, effort=0.25)
    assert set(found.history.method) == {"gradient", "evolution"}
    assert found.regret / 2000 > 0.6
    assert found.parameters.graph.hidden == figure_1d().graph.hidden
    assert (
        jaxcb.from_network(found.parameters, **FIGURE_1D).means == found.environment.means
    ).all()


@pytest.mark.parametrize(
    ("limits", "words"),
    [
        ({"min_probability": 0.3}, "contradicts the 4 states of 'A'"),
        ({"radius": -1}, "radius must"),
        ({"vary": "A"}, "vary must name a node whose table affects"),
        ({"vary": ["W"]}, "vary: unknown node"),
        ({"context": "U"}, "hidden"),
    ],
)
def test_bad_limits_on_a_network_are_named(limits, words):
    with pytest.raises(jaxcb.InputError, match=words):
        Space.from_network(figure_1d(), **FIGURE_1D | limits)


def test_a_floor_that_the_radius_cannot_reach_is_refused():
    with pytest.raises(jaxcb.InputError, match=r"contradicts radius=0\.01: the table of 'asia'"):
        Space.from_network(ASIA.network, **ASIA.arguments, min_probability=0.1, radius=0.01)


class Coins(jaxcb.Environment):
    """Its marginals are a property that is written for one instance."""

    chances: jax.Array

    @property
    def marginals(self):
        return np.full((4, 2), 0.5)

    def action_means(self):
        return self.chances

    def noise(self, key):
        return jax.random.uniform(key)

    def step(self, state, action, noise):
        return state, jaxcb.Outcome(0, (noise < self.chances[action]).astype(float))


class Unlisted(Coins):
    marginals = None


def coins(parameters):
    return Coins(jnp.append(parameters["others"], parameters["last"]))


def unlisted(parameters):
    return Unlisted(coins(parameters).chances)


def by_numpy(parameters):
    means = np.append(parameters["others"], float(parameters["last"]))
    return jaxcb.TabularEnvironment(np.full((4, 2), 0.5), np.tile(means[:, None], 2))


def by_jax(parameters):
    means = coins(parameters).chances
    return jaxcb.TabularEnvironment(jnp.full((4, 2), 0.5), jnp.tile(means[:, None], 2))


BOUNDS = {"low": {"others": np.full(3, 0.2), "last": 0.3}, "high": {"others": 0.5, "last": 0.9}}


@pytest.mark.slow
@pytest.mark.parametrize("build", [by_numpy, coins, unlisted])
def test_a_known_worst_case_is_found_with_any_environment(build):
    space = Space.from_function(build, **BOUNDS)
    found = search(Rotating(), space, horizon=40, effort=0.02, runs=128)
    assert (found.method, found.regret) == ("evolution", pytest.approx(30 * 0.7, rel=0.01))
    assert found.parameters["last"] == pytest.approx(0.9, abs=0.01)
    assert type(found.environment) is type(build(found.parameters))
    assert (found.environment.action_means() == build(found.parameters).action_means()).all()
    assert "regret 2" in plot_search(found, compare=()).get_suptitle()
    with pytest.raises(jaxcb.InputError, match="this space has no gradient"):
        search("ucb", space, horizon=40, method="gradient")


@pytest.mark.slow
def test_a_function_that_jax_can_differentiate_is_climbed():
    space = Space.from_function(by_jax, **BOUNDS)
    # C-UCB cannot tell the actions apart, so it plays one at random for ever.
    found = search("c-ucb", space, horizon=40, method="gradient", iterations=40, candidates=8)
    assert found.regret == pytest.approx(30 * 0.7, rel=0.06)
    assert found.history.best_trial.iloc[0] < 0.9 * found.regret
    means = jax.jit(lambda key: space.sample(50, seed=key).action_means())(jax.random.key(0))
    assert 0.2 <= means.min() < 0.21 < 0.89 < means.max() <= 0.9


@pytest.mark.slow
@pytest.mark.parametrize("method", ["portfolio", "gradient", "evolution", "random"])
def test_one_parameter_is_searched_by_every_method(method):
    space = Space.from_function(
        lambda p: by_jax({"others": jnp.zeros(3), "last": p}), low=0.1, high=0.8
    )
    budget = {"effort": 0.02} if method == "portfolio" else {"iterations": 20, "candidates": 8}
    found = search("c-ucb", space, horizon=40, method=method, runs=128, **budget)
    assert found.parameters == pytest.approx(0.8, abs=0.05)


def test_an_environment_with_no_file_format_needs_a_function_to_save_it(tmp_path):
    space = Space.from_function(coins, **BOUNDS)
    with pytest.raises(jaxcb.InputError, match="Coins has no format: give a function"):
        search(Rotating(), space, horizon=40, checkpoint=tmp_path / "best.json")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"build": None}, "build must be a function"),
        ({"build": lambda _: 3}, "must return a jaxcb.Environment, got int"),
        ({"build": lambda p: jaxcb.stack([by_numpy(p)] * 2)}, "must return one environment"),
        ({"high": (0.5, 0.9)}, "one structure"),
        ({"high": {"others": np.ones(2), "last": 1}}, r"low\['others'\] and high.* one shape"),
        ({"high": {"others": 1, "last": 0.1}}, r"low\['last'\] must be at most high"),
        ({"high": {"others": np.inf, "last": 1}}, r"high\['others'\] must be finite"),
        ({"high": {"others": 1, "last": 2}}, "at its high bound: means must lie in"),
        ({"low": {}, "high": {}}, "at least one number"),
    ],
)
def test_a_bad_function_or_bound_is_named(options, words):
    with pytest.raises(jaxcb.InputError, match=words):
        Space.from_function(**{"build": by_numpy} | BOUNDS | options)
