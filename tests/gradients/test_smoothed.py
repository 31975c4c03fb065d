import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcb
from jaxcb._gradients.absorbing import pooling
from jaxcb._gradients.feedback import draw_noise, feedback, moments_of, pooled_shape
from jaxcb._gradients.smoothed import time_grid
from jaxcb.adversary import smoothed_regret
from jaxcb.environments import Empirical, Gaussian
from jaxcb.policies import CUCB, CUCB2, HACUCB, UCB
from tests.adversary import support

MARGINALS = np.array([[0.2, 0.3, 0.5], [0.6, 0.3, 0.1], [0.3, 0.45, 0.25]])
MEANS = np.array([[0.1, 0.8, 0.9], [0.7, 0.2, 0.1], [0.5, 0.3, 0.35]])
ENV = jaxcb.TabularEnvironment(MARGINALS, MEANS)
POLICIES = [
    UCB(0.01, 1.0),
    CUCB(0.01, 1.0),
    CUCB2(0.2),
    HACUCB(0.3, 1.0, slack_scale=0.01),
    support.VarianceAware(),
    pytest.param(jaxcb.policies.CTS(), marks=pytest.mark.slow),
]


class Rescaled(support.ByAction):
    """No field changes a decision."""

    factor: float = 1.0
    offset: float = 0.0
    growth: float = 0.0

    def index(self, state, task, t, key):
        plain = jaxcb.policies.UCB().index(state, task, t, key)
        return self.factor * (1 + self.growth * t) * plain + self.offset * (1 + plain.mean())


class Greedy(jaxcb.Policy):
    """Epsilon-greedy, with a soft play of its own."""

    epsilon: float = 0.3

    def init(self, task):
        return jaxcb.Tally.by_action(task)

    def act(self, state, task, t, key):
        coin, pick = jax.random.uniform(key, (2,))
        anywhere = (pick * task.actions).astype(jnp.int32)
        return jaxcb.Choice(jnp.where(coin < self.epsilon, anywhere, state.mean.argmax()))

    def update(self, state, task, choice, outcome):
        return state.add(choice.action, outcome)

    def absorb(self, state, task, counts, sums):
        return state.absorb(counts, sums)

    def soft_play(self, state, task, step):
        return self.epsilon / task.actions + (1 - self.epsilon) * step.soft_max(state.mean)


class Clocked(Greedy):
    """Plays the last action for as long as its memory has counted fewer than 100 rounds."""

    def soft_play(self, state, task, step):
        so_far = 0 * step.t if step.memory is None else step.memory
        return jax.nn.one_hot(jnp.where(so_far < 100, 2, 0), 3), so_far + step.rounds


class Boltzmann(jaxcb.SoftmaxPolicy):
    def init(self, task):
        return jaxcb.Tally.by_action(task)

    def logits(self, state, task, t):
        return 10 * state.mean + 5 * state.inverse_root


class Restless(jaxcb.policies.TS):
    def act(self, state, task, t, key):
        return super().act(state, task, t + 1, key)


class Forgetful(Greedy):
    def update(self, state, task, choice, outcome):
        return state


class Clumsy(Greedy):
    def soft_play(self, state, task, step):
        return step.soft_max(state.mean[:2])


@jax.jit
@jax.value_and_grad
def value_and_slope(arguments, temperature=0.3):
    policy, marginals, means = arguments
    env = jaxcb.TabularEnvironment(marginals, means)
    return smoothed_regret(policy, env, horizon=500, temperature=temperature, key=3, steps=24)


@pytest.mark.parametrize("policy", POLICIES, ids=lambda policy: type(policy).__name__)
@pytest.mark.slow
def test_gradients_match_finite_differences_and_stay_finite_at_the_edges(policy):
    rng = np.random.default_rng(0)
    with jax.enable_x64():
        leaves, structure = jax.tree.flatten((policy, MARGINALS, MEANS))
        leaves = [np.asarray(leaf, np.float64) for leaf in leaves]
        slopes = jax.tree.leaves(value_and_slope(structure.unflatten(leaves), 0.3)[1])
        for place, (leaf, slope) in enumerate(zip(leaves, slopes, strict=True)):
            direction = rng.standard_normal(leaf.shape)
            if leaf is leaves[-2]:
                direction -= direction.mean(1, keepdims=True)
            moved = [
                [*leaves[:place], np.asarray(leaf + size * direction), *leaves[place + 1 :]]
                for size in (1e-7, -1e-7)
            ]
            up, down = (value_and_slope(structure.unflatten(each), 0.3)[0] for each in moved)
            along = float((slope * direction).sum())
            assert abs(along) > 1e-3
            assert along == pytest.approx(float(up - down) / 2e-7, rel=1e-4)

        # C-UCB-2 allows a zero only in a context that no action reaches.
        first = [0.5, 0.5, 0] if isinstance(policy, CUCB2) else [1, 0, 0]
        edges = np.array([first, [0.3, 0.7, 0], [0.8, 0.2, 0]]), np.eye(3)[[0, 1, 1]]
        results = value_and_slope(structure.unflatten([*leaves[:-2], *edges]), 0.03)
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(results))


@pytest.mark.slow
def test_gradients_are_finite_at_the_edges_in_float32():
    for marginals in (np.eye(3)[[0, 0, 1]], np.eye(3)[[0, 0, 0]]):
        for means in (np.zeros((3, 3)), np.ones((3, 3)), np.eye(3)):
            results = value_and_slope((CUCB(), marginals, means), 0.003)
            assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(results))


@pytest.mark.slow
def test_it_is_close_to_the_exact_regret_on_the_papers_worst_case():
    env = jaxcb.make_environment("paper-worst-case")
    exact = jaxcb.simulate("c-ucb", env, horizon=5000, runs=128, shuffle_actions=True).mean
    smoothed = jax.vmap(
        lambda key: smoothed_regret("c-ucb", env, horizon=5000, temperature=0.01, key=key)
    )(jax.random.split(jax.random.key(0), 64))
    assert smoothed.mean() == pytest.approx(exact, rel=0.1)
    assert smoothed.std() > 0


def plain_ucb(horizon, temperature):
    """The noiseless recursion, one round to a step."""
    means, counts, total = ENV.action_means(), np.zeros(3), 0
    for t in range(horizon):
        seen = np.maximum(counts, 1)
        index = counts * means / seen + np.sqrt(np.log(horizon) / seen)
        weights = np.exp(index / (temperature * np.sqrt(3 * (np.log(horizon) + 0.1) / (t + 1))))
        counts += weights / weights.sum()
        total += weights @ (means.max() - means) / weights.sum()
    return total


def test_it_matches_numpy_and_any_horizon_reuses_the_program(count_compilations):
    assert smoothed_regret("ucb", ENV, horizon=200, temperature=0.1) == pytest.approx(
        plain_ucb(200, 0.1), rel=1e-3
    )
    with count_compilations() as compiled:
        short, long = (smoothed_regret(UCB(), ENV, horizon=horizon) for horizon in (1, 2 * 10**9))
    assert not compiled
    assert short == pytest.approx(np.mean(ENV.action_means().max() - ENV.action_means()))
    assert 0 < long < 1e-4 * 2 * 10**9


@pytest.mark.slow
def test_the_scale_and_offset_of_an_index_make_no_difference():
    def both(*fields):
        policy = Rescaled(*map(np.float32, fields))
        return jax.device_get(value_and_slope((policy, MARGINALS, MEANS), 0.3))

    plain, (_, _, plain_slope) = both(1, 0, 0)
    for fields in [(1 / 64, 0, 0), (8, 0, 0), (1e-12, 0, 0), (1e12, 0, 0), (1, -30, 0), (1, 0, 1)]:
        value, (policy, _, slope) = both(*fields)
        assert value == pytest.approx(plain, rel=2e-3)
        np.testing.assert_allclose(slope, plain_slope, rtol=0.05, atol=0.05)
        assert abs(policy.factor * fields[0]) + abs(policy.offset * fields[0]) < 0.01 * plain


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["ts", "c-ts", support.Noisy(), Boltzmann()], ids=str)
def test_a_policy_that_samples_is_close_to_its_exact_regret(policy):
    env = jaxcb.TabularEnvironment(MARGINALS, np.tile([0.3, 0.5, 0.7], (3, 1)))
    exact = jaxcb.simulate(policy, env, horizon=500, runs=1024, shuffle_actions=True).mean
    smoothed = jax.vmap(lambda key: smoothed_regret(policy, env, horizon=500, key=key))
    assert smoothed(jnp.arange(1024)).mean() == pytest.approx(exact, rel=0.2)


@pytest.mark.slow
def test_a_users_own_soft_play_is_followed_and_differentiated():
    gaps = ENV.action_means().max() - ENV.action_means()
    regret = jax.value_and_grad(lambda policy: smoothed_regret(policy, ENV, horizon=10**5))
    value, slope = regret(Greedy(0.3))
    # In the long run only the exploration costs anything.
    assert (value, slope.epsilon) == pytest.approx(10**5 * gaps.mean() * np.r_[0.3, 1], rel=0.01)
    assert smoothed_regret(Clocked(), ENV, horizon=200) == pytest.approx(100 * gaps[2])


def test_infinite_scores_share_or_lose_the_rounds_with_a_finite_slope():
    def shares(unit, scores):
        return jaxcb.SoftStep(0, 1, unit, None).soft_max(np.array(scores))

    for scores, expected in [
        ([np.inf, 5, np.inf], [0.5, 0, 0.5]),
        ([-np.inf, 0, np.log(3)], [0, 0.25, 0.75]),
        ([-np.inf] * 2, [0.5, 0.5]),
    ]:
        value, slope = jax.jvp(lambda unit: shares(unit, scores), (jnp.ones(()),), (1.0,))  # noqa: B023
        np.testing.assert_allclose(value, expected, atol=1e-6)
        assert np.isfinite(slope).all()


def test_what_a_policy_pools_is_found_from_its_absorb():
    task = jaxcb.Task(MARGINALS, 100)
    names = {"ucb": "action", "ts": "action", "c-ts": "context", "hac-ucb": "cell"}
    assert {name: pooling(jaxcb.make_policy(name), task) for name in names} == names


@pytest.mark.slow
def test_a_changed_global_is_not_answered_from_a_cache(monkeypatch):
    class Reading(Greedy):
        extra = 0.0

        def soft_play(self, state, task, step):
            return super().soft_play(state, task, step) + self.extra

    before = smoothed_regret(Reading(0.0), ENV, horizon=500, steps=16)
    monkeypatch.setattr(Reading, "extra", 10.0)
    assert smoothed_regret(Reading(0.0), ENV, horizon=500, steps=16) > 2 * before


def test_gaussian_rewards_may_be_in_any_unit():
    def regret(unit):
        env = jaxcb.TabularEnvironment(MARGINALS, unit * MEANS, Gaussian(unit / 2))
        return float(smoothed_regret(UCB(scale=unit), env, horizon=2000, key=1)) / unit

    assert [regret(0.001), regret(100)] == pytest.approx([regret(1)] * 2, rel=0.01)


def test_a_reward_range_may_lie_far_from_zero():
    def regret(low):
        cumulative = np.stack([1 - MEANS, np.ones((3, 3))], -1).ravel()
        places = 2 * np.arange(9).reshape(3, 3), np.full((3, 3), 2)
        law = Empirical(np.tile([low, low + 1.0], 9), cumulative, *places, low, low + 1)
        env = jaxcb.TabularEnvironment(MARGINALS, low + MEANS, law)
        return float(smoothed_regret("ucb", env, horizon=2000, key=1))

    assert regret(10_000) == pytest.approx(regret(0), rel=0.05)


def test_noise_that_cannot_fit_in_memory_is_refused():
    with pytest.raises(jaxcb.InputError, match="100,000 steps would need"):
        draw_noise(jax.random.key(0), 100_000, (10_000, 1000), float)


@pytest.mark.slow
def test_the_learner_acts_on_what_it_is_told():
    env = jaxcb.TabularEnvironment([[0.9, 0.1], [0.1, 0.9]], [[0.9, 0.1]] * 2)
    lie = env.marginals[::-1]
    assert smoothed_regret("c-ucb", env, horizon=5000) < 50
    lied_to = smoothed_regret("c-ucb", env, horizon=5000, told_marginals=lie)
    assert lied_to == pytest.approx(0.64 * 5000, rel=0.02)
    assert smoothed_regret("c-ucb", env.replace(told_marginals=lie), horizon=5000) == lied_to


@pytest.mark.slow
def test_hac_ucb_switches_where_c_ucb_is_stuck():
    env = jaxcb.make_environment("paper-worst-case")
    policy = HACUCB(trust_marginals=True)
    exact = jaxcb.simulate(policy, env, horizon=20_000, runs=128, shuffle_actions=True)
    assert exact.diagnostics["switched"].all()
    assert smoothed_regret(policy, env, horizon=20_000) == pytest.approx(exact.mean, rel=0.3)


@pytest.mark.parametrize("horizon", [1, 10, 64, 65, 5000, 2e9])
def test_the_steps_cover_the_horizon(horizon):
    times = np.asarray(jax.jit(time_grid, static_argnums=1)(jnp.float32(horizon), 64))
    assert (times[0], times[1], times[-1]) == (0, 1, np.float32(horizon))
    assert (np.diff(times) >= 0).all()
    assert (times[2:] / times[1:-1]).max() <= 2


@pytest.mark.parametrize("by", ["action", "context", "cell"])
def test_the_noise_has_the_variance_of_real_draws(by):
    plays, rng, shape = np.array([200, 500, 300]), np.random.default_rng(0), pooled_shape(by, 3, 3)
    # Pooled by context, the actions are taken as drawn at random.
    drawn = rng.multinomial(1000, plays / 1000, 4000) if by == "context" else [plays] * 4000
    counts = rng.multinomial(drawn, MARGINALS)
    pooled = tuple(1 + axis for axis in (0, 1) if shape[axis] == 1)
    real = [each.sum(pooled, keepdims=True) for each in (counts, rng.binomial(counts, MEANS))]
    moments = moments_of(ENV, 0)
    step = jax.vmap(lambda noise: feedback(moments, by, plays / 1000, 1000.0, noise, 1.0))
    smooth = jax.jit(lambda key: step(draw_noise(key, 4000, shape, float)))(jax.random.key(0))
    for ours, theirs in zip(map(np.asarray, smooth), real, strict=True):
        np.testing.assert_allclose(ours.mean(0), theirs.mean(0), rtol=0.03)
        np.testing.assert_allclose(ours.std(0), theirs.std(0), rtol=0.08, atol=0.01)


@pytest.mark.parametrize(
    ("law", "variances"),
    [
        ("beta:concentration=4", [0.05, 0.032]),
        ("gaussian:std=2", [4, 4]),
        (Empirical([0.25, 0.75, 0.2], [0.5, 1, 1], [[0], [2]], [[2], [1]]), [0.0625, 0]),
    ],
)
def test_each_reward_law_has_its_variance(law, variances):
    env = jaxcb.TabularEnvironment([[1], [1]], [[0.5], [0.2]], law)
    _, first, second = jax.jit(moments_of)(env, 0.3)
    np.testing.assert_allclose((second - first**2).ravel(), variances, atol=1e-6)


def test_the_gradient_lowers_for_cuda():
    arguments = jax.tree.map(np.float32, (CUCB(0.01, 1.0), MARGINALS, MEANS))
    leaves, structure = jax.tree.flatten(arguments)
    flat = jax.jit(lambda *leaves: jax.tree.leaves(value_and_slope(structure.unflatten(leaves))))
    exported = jax.export.export(flat, platforms=["cuda"])(*leaves)
    assert [each.shape for each in exported.out_avals] == [(), (), (), (3, 3), (3, 3)]
    assert "custom_call" not in exported.mlir_module().replace("custom_call @Sharding", "")


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        ("corral", "not an IndexPolicy"),
        (Restless(), "replaces act and not soft_play"),
        (Forgetful(), "replaces update and not absorb"),
        (Clumsy(), r"shape \(2,\)"),
        (support.Voting(), "no slope in the rewards"),
        (support.Untallied(), "no slope in the rewards"),
        (support.Tabulated(), "fractional counts"),
        (support.Doubling(), "does not learn what its update does"),
        (support.Contrary(), "replaces act"),
    ],
)
def test_a_policy_that_cannot_be_smoothed_is_refused(policy, words):
    def regret(means):
        return smoothed_regret(policy, ENV.replace(means=means), horizon=100)

    for attempt in (regret, jax.jit(jax.grad(regret))):
        with pytest.raises(ValueError, match=f"cannot be smoothed: .*{words}.*evolution"):
            attempt(MEANS)


def test_an_absorb_that_matches_its_update_is_accepted_under_jit():
    regret = jax.jit(lambda env: smoothed_regret(support.DoublingBoth(), env, horizon=100))
    assert 0 < regret(ENV) < 20


@pytest.mark.slow
def test_a_field_that_acts_in_jumps_gets_an_error_and_not_a_zero():
    def regret(explore, bonus):
        return smoothed_regret(support.Committing(explore, bonus), ENV, horizon=100)

    with pytest.raises(ValueError, match=r"Committing\.explore changes the index only in jumps"):
        jax.grad(regret, 0)(30.0, 1.0)
    assert jax.jit(jax.grad(regret, 1))(30.0, 1.0) > 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"temperature": 0}, "temperature must be above 0"),
        ({"temperature": [0.1, 0.2]}, "temperature must be one number"),
        ({"steps": 1}, "steps must be"),
        ({"horizon": 0}, "horizon must be"),
        ({"key": "a"}, "key must be"),
        ({"env": jaxcb.stack([ENV, ENV])}, "one instance"),
        ({"env": MEANS}, "env must be a TabularEnvironment"),
    ],
)
def test_bad_arguments_are_named(options, words):
    with pytest.raises(jaxcb.InputError, match=words):
        smoothed_regret("ucb", **{"env": ENV, "horizon": 10} | options)


def test_numbers_are_checked_under_grad_too():
    env = jaxcb.TabularEnvironment(np.eye(3), MEANS)
    with pytest.raises(jaxcb.InputError, match="c-ucb-2 needs marginals"):
        jax.grad(lambda env: smoothed_regret("c-ucb-2", env, horizon=10))(env)


def test_a_traced_stack_of_policies_is_refused():
    regret = jax.jit(lambda delta: smoothed_regret(jaxcb.policies.UCB(delta), ENV, horizon=10))
    with pytest.raises(jaxcb.InputError, match="one policy"):
        regret(np.array([0.1, 0.2]))


def test_an_integer_that_overflows_is_named():
    class Squaring(support.ByAction):
        def index(self, state, task, t, key):
            return state.mean + jnp.sqrt(jnp.log(task.horizon**2)) * state.inverse_root

    def regret(horizon):
        return smoothed_regret(Squaring(), ENV, horizon=horizon, steps=8)

    assert 0 < regret(46_340) < 46_340
    with pytest.raises(jaxcb.InputError, match=r"overflowed at .*test_smoothed\.py"):
        regret(65_537)
    assert np.isnan(jax.jit(regret)(65_537))
