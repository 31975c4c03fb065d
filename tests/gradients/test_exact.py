"""`expected_regret` against exact enumeration and closed forms."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxcb
from jaxcb import Outcome, TabularEnvironment, Tally, expected_regret
from jaxcb._core import memory

slow = pytest.mark.slow
MARGINALS = jnp.array([[0.7, 0.3], [0.25, 0.75]])
MEANS = jnp.array([[0.2, 0.6], [0.9, 0.55]])
ENV = TabularEnvironment(MARGINALS, MEANS)
HORIZON, KEYS = 4, jax.random.split(jax.random.key(0), 40)


class Pooled(jaxcb.SoftmaxPolicy):
    """Reads the marginals, and never starts with action 1."""

    weights: Any = jaxcb.field(default=(3.0, 1.0), ndim=1, by_action=False)

    def init(self, task):
        return Tally.by_context(task), Tally.by_action(task)

    def logits(self, state, task, t):
        pooled = jaxcb.mix(task.marginals, state[0].mean)
        score = self.weights[0] * pooled + self.weights[1] * state[1].inverse_root
        return jnp.where((t == 0) & (jnp.arange(2) == 1), -jnp.inf, score)


class Recurrent(jaxcb.Policy):
    """Its fields reach its choices only through its state."""

    rate: float = 2.0
    start: float = 0.5

    def init(self, task):
        return jnp.array([self.start, 0.0])

    def act(self, state, task, t, key):
        logs = jax.nn.log_softmax(jax.nn.leaky_relu(state, 0.5))
        return jaxcb.Choice(jax.random.categorical(key, logs), logs)

    def update(self, state, task, choice, outcome):
        chance = jnp.exp(choice.log_probabilities[choice.action])
        return state.at[choice.action].add(self.rate * (outcome.reward - 0.6) / (0.5 + chance))


def enumerated(policy, marginals, means, told=None):
    """The expected regret, as a sum over every history."""
    task = jaxcb.Task(marginals if told is None else told, HORIZON)
    marginals = marginals / marginals.sum(1, keepdims=True)
    values = (marginals * means).sum(1)

    def along(history):
        def play(carry, event):
            (state, t), (action, context, reward) = carry, event
            choice = policy.act(state, task, t, jax.random.key(0))
            logs = getattr(choice, "log_probabilities", None)
            chance = action == choice.action if logs is None else jnp.exp(logs)[action]
            mean = means[action, context]
            chance *= marginals[action, context] * jnp.where(reward, mean, 1 - mean)
            outcome = Outcome(context, reward.astype(float))
            state = policy.update(state, task, choice._replace(action=action), outcome)
            return (state, t + 1), chance

        chances = jax.lax.scan(play, (policy.init(task), 0), history)[1]
        return chances.prod() * (values.max() - values[history[:, 0]]).sum()

    histories = np.reshape(list(itertools.product((0, 1), repeat=3 * HORIZON)), (-1, HORIZON, 3))
    return jax.vmap(along)(histories).sum()


def assert_unbiased(estimate, exact, *at, runs=4000):
    """`estimate(*at, key=, runs=)` has the gradient `exact`, to within a small standard error."""
    slope = jax.grad(lambda at, key: estimate(*at, key=key, runs=runs))
    slopes = jax.jit(jax.vmap(slope, (None, 0)))(at, KEYS)
    slopes = np.hstack([leaf.reshape(len(KEYS), -1) for leaf in jax.tree.leaves(slopes)])
    exact = np.hstack([np.ravel(leaf) for leaf in jax.tree.leaves(exact)])
    error = slopes.std(0, ddof=1) / np.sqrt(len(KEYS))
    assert (abs(slopes.mean(0) - exact) <= 4.5 * error + 1e-5).all(), (slopes.mean(0), exact)
    assert error.max() < 0.03 * abs(exact).max()


def assert_matches_enumeration(policy, moves_policy, marginals, means, told=None, **options):
    def estimate(moved, marginals, means, **given):
        env = TabularEnvironment(marginals, means, told_marginals=told)
        return expected_regret(moved or policy, env, horizon=HORIZON, **given, **options)

    at = policy if moves_policy else None, marginals, means
    exact = jax.jit(jax.grad(lambda at: enumerated(at[0] or policy, *at[1:], told)))(at)
    assert_unbiased(estimate, exact, *at)


@slow
def test_a_softmax_policys_fields():
    policy = Pooled(jnp.array([3.0, 1.0]))
    exact = jax.jit(jax.grad(enumerated))(policy, MARGINALS, MEANS)

    def estimate(policy, **options):
        return expected_regret(policy, ENV, horizon=HORIZON, **options)

    # With two runs, a baseline that included the run's own regret would halve the score's share.
    assert_unbiased(
        lambda policy, key, runs: jax.vmap(lambda key: estimate(policy, key=key, runs=2))(
            jax.random.split(key, runs // 2)
        ).mean(),
        exact,
        policy,
    )


@slow
def test_a_softmax_policy_that_is_told_the_marginals():
    assert_matches_enumeration(Pooled(jnp.array([3.0, 1.0])), True, MARGINALS, MEANS)


@slow
def test_a_recurrent_policy_that_gives_its_own_log_probabilities():
    assert_matches_enumeration(Recurrent(), True, MARGINALS, MEANS)


@slow
@pytest.mark.parametrize(
    ("name", "told"), [("ucb:delta=0.9", None), ("c-ucb:delta=0.9", MARGINALS)]
)
def test_the_tables_under_a_deterministic_policy(name, told):
    assert_matches_enumeration(jaxcb.make_policy(name), False, MARGINALS, MEANS, told, ties="first")


@slow
def test_outcomes_that_are_impossible_have_their_one_sided_derivative():
    marginals, means = jnp.array([[1.0, 0], [0.4, 0.6]]), jnp.array([[0.0, 1], [1, 0.3]])
    assert_matches_enumeration(Recurrent(), False, marginals, means)


class StaysIfPaid(jaxcb.Policy):
    """Plays action 0 first, and again if it paid more than 0.6."""

    def init(self, task):
        return jnp.int32(0)

    def act(self, state, task, t, key):
        return jaxcb.Choice(state)

    def update(self, state, task, choice, outcome):
        return (outcome.reward <= 0.6).astype(jnp.int32)


@slow
@pytest.mark.parametrize(
    ("law", "tail"),
    [
        (jaxcb.environments.Gaussian, lambda mean, std: stats.norm.sf(0.6, mean, std)),
        (jaxcb.environments.Beta, lambda mean, c: stats.beta.sf(0.6, c * mean, c * (1 - mean))),
    ],
)
def test_continuous_rewards(law, tail):
    # So low a concentration puts a twentieth of the Beta rewards at exactly 1 in float32.
    at = np.array([0.4, 0.25])

    def regret(at):
        return (0.95 - at[0]) * (1 + tail(*at))

    def estimate(mean, spread, **options):
        env = TabularEnvironment([[1.0], [1.0]], jnp.array([[mean], [0.95]]), law(spread))
        return expected_regret(StaysIfPaid(), env, horizon=2, **options)

    exact = [(regret(at + step) - regret(at - step)) / 2e-5 for step in 1e-5 * np.eye(2)]
    assert_unbiased(estimate, exact, *at, runs=20_000)


@pytest.mark.parametrize("policy", [Pooled(), pytest.param("hac-ucb", marks=slow)])
@pytest.mark.filterwarnings("ignore::jaxcb.GuaranteeWarning")
def test_the_value_is_the_simulators_mean(policy):
    envs = jaxcb.make_environment("random-non-benign", actions=2, instances=3)
    # A prime horizon leaves rounds to spare.
    options = {"horizon": 53, "runs": 8, "shuffle_actions": True, "batch_size": 4}
    np.testing.assert_allclose(
        expected_regret(policy, envs, key=jax.random.key(5), **options),
        jaxcb.simulate(policy, envs, seed=5, **options).mean,
        rtol=1e-5,
    )


@slow
def test_shuffling_and_spare_rounds_leave_the_gradient_alone():
    class Fixed(jaxcb.SoftmaxPolicy):
        lean: float

        def init(self, task):
            return ()

        def logits(self, state, task, t):
            return self.lean * task.marginals[:, 0]

    def exact(lean):
        gaps = ENV.action_means().max() - ENV.action_means()
        return 53 * jax.nn.softmax(lean * MARGINALS[:, 0]) @ gaps

    options = {"horizon": 53, "runs": 4, "key": 0, "shuffle_actions": True}
    slope = jax.grad(lambda lean: expected_regret(Fixed(lean), ENV, **options))(1.0)
    np.testing.assert_allclose(slope, jax.grad(exact)(1.0), rtol=1e-3)


class Latched(Recurrent):
    """`start` also decides, by a comparison, whether it learns."""

    def update(self, state, task, choice, outcome):
        return state + (outcome.reward > self.start) * jax.nn.one_hot(choice.action, 2)


class OnlyMeans(jaxcb.Environment):
    chances: Any

    @property
    def marginals(self):
        return jnp.ones((2, 1))

    def action_means(self):
        return self.chances

    def noise(self, key):
        return jax.random.uniform(key)

    def step(self, state, action, noise):
        return state, Outcome(0, noise < self.chances[action])


def closing_over(x):
    class Closed(Pooled):
        def logits(self, state, task, t):
            return x * state[1].mean

    return Closed()


def shifted(x):
    return ENV.replace(marginals=MARGINALS + jnp.array([x, -x]) / 10)


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        (lambda x: (jaxcb.policies.UCB(delta=x), ENV), r"UCB\.delta.*training\.train"),
        (lambda x: (jaxcb.policies.AdaptiveTS(budget=x), ENV), r"AdaptiveTS\.budget"),
        (lambda x: ("c-ucb", shifted(x)), "marginals that the policy is told.*told_marginals="),
        (lambda x: (Latched(start=x), ENV), r"Latched\.start.*in jumps"),
        (lambda x: ("ucb", OnlyMeans(jnp.array([x, 0.2]))), r"OnlyMeans\.chances"),
        (lambda x: (closing_over(x), ENV), "pass it in as a field"),
        (lambda x: (Recurrent(jnp.array([x, x])), ENV), "not a stack"),
    ],
)
def test_a_gradient_that_would_be_wrong_is_refused(problem, message):
    regret = jax.jit(lambda x: expected_regret(*problem(x), horizon=4, key=0))
    with pytest.raises(jaxcb.InputError, match=message):
        jax.grad(regret)(0.5)


def test_a_bad_key_is_named():
    with pytest.raises(jaxcb.InputError, match=r"^key must be a whole number"):
        expected_regret("ucb", ENV, horizon=4, key=None)


def test_a_second_derivative_and_a_traced_horizon_are_refused():
    with pytest.raises(jaxcb.InputError, match="first derivatives only"):
        jax.hessian(lambda x: expected_regret(Recurrent(x), ENV, horizon=4, key=0))(0.5)
    with pytest.raises(jaxcb.InputError, match="plain numbers"):
        jax.jit(lambda horizon: expected_regret("ucb", ENV, horizon=horizon, key=0))(4)


@slow
def test_a_nan_logit_is_an_error_and_never_a_number():
    policy = Pooled(jnp.array([jnp.nan, 1.0]))
    with pytest.raises(
        jaxcb.InputError, match=r"round 1 of run \d+ went wrong.*NaN index for action 0"
    ):
        expected_regret(policy, ENV, horizon=4, key=0)
    slope = jax.grad(lambda policy: expected_regret(policy, ENV, horizon=4, key=0))(policy)
    assert np.isnan(slope.weights).all()


@slow
def test_the_memory_of_a_long_horizon():
    envs = jaxcb.make_environment("random-non-benign", actions=10, instances=32)
    slope = jax.grad(lambda p: expected_regret(p, envs, horizon=5000, runs=4, key=0).mean())
    memory = jax.jit(slope).lower(jaxcb.make_policy("learned")).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 50 * 32 * 4 * 5000


@slow
def test_a_gradient_that_cannot_fit_is_refused(monkeypatch):
    class Bulky(Recurrent):
        def init(self, task):
            return jnp.ones(250_000)

        def act(self, state, task, t, key):
            return super().act(state[:2], task, t, key)

        def update(self, state, task, choice, outcome):
            return jnp.sin(self.rate * state + outcome.reward * state.sum())

    def slope(policy, **sizes):
        return jax.eval_shape(jax.grad(lambda p: expected_regret(p, ENV, key=0, **sizes)), policy)

    monkeypatch.setattr(memory, "total_memory", lambda: 4 * 10**9)
    with pytest.raises(jaxcb.InputError, match="1,000 runs of 1,000,000 rounds would need"):
        slope(Recurrent(), horizon=10**6, runs=1000)
    # Each run keeps 100 states of a megabyte, and the temporaries of 100 rounds.
    with pytest.raises(jaxcb.InputError, match="64 runs of 10,000 rounds would need"):
        slope(Bulky(), horizon=10**4, runs=64)
    assert slope(Bulky(), horizon=10**4, runs=4).rate.shape == ()


@slow
def test_an_environment_that_does_not_pay_its_means_is_refused():
    class Slip(OnlyMeans):
        def step(self, state, action, noise):
            return state, Outcome(0, noise > self.chances[action])

    def regret(rate, kind):
        return expected_regret(Recurrent(rate), kind(jnp.array([0.2, 0.8])), horizon=4, key=0)

    for attempt in (regret, jax.grad(regret)):
        with pytest.raises(jaxcb.InputError, match=r"Slip pays action . a mean of"):
            attempt(2.0, Slip)
    assert jax.grad(regret)(2.0, OnlyMeans) < 0


@slow
def test_a_sum_that_stops_growing_is_refused():
    class Summing(Recurrent):
        def init(self, task):
            return jnp.zeros(2, jnp.float16)

        def act(self, state, task, t, key):
            return jaxcb.Choice(t % 2)

        def update(self, state, task, choice, outcome):
            return state.at[choice.action].add(outcome.reward.astype(state.dtype))

    with pytest.raises(jaxcb.InputError, match=r"sum at .*test_exact\.py.* too large"):
        expected_regret(Summing(), ENV, horizon=20_000, runs=2, key=0)
