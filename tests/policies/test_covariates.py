"""`per-covariate` and `counterfactual-ts`."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcb
from jaxcb.policies import CounterfactualTS, PerCovariate
from tests.policies.support import Sums, assert_greatest, play

CASINO = jaxcb.make_environment("casino")
UNEVEN = CASINO.replace(payouts=[[0.9, 0.3, 0.1, 0.2], [0.6, 0.1, 0.8, 0.7]])


class Cycle(jaxcb.Environment):
    """Shows its list over and over, and pays for the parity of the place. It declares no count."""

    shown: jax.Array = jaxcb.field(ndim=1)

    def init(self, key):
        return jnp.int32(0)

    def covariate(self, state):
        return self.shown[state]

    def action_means_at(self, state):
        return (jnp.arange(2) == state % 2).astype(float)

    def noise(self, key):
        return ()

    def step(self, state, action, noise):
        return (state + 1) % len(self.shown), jaxcb.Outcome(0, self.action_means_at(state)[action])


class Counted(Cycle):
    covariate_values = 3


class Flags(Cycle):
    def covariate(self, state):
        return self.shown[state] > 0


class Records(Cycle):
    def covariate(self, state):
        return {"pair": jnp.stack([0, self.shown[state] // 2]), "odd": self.shown[state] % 2 == 1}


class Rotation(jaxcb.Policy):
    """Plays by `t` alone, and keeps a key, what it began with, and its rewards."""

    def init_at_random(self, task, key):
        return key, jax.tree.leaves(task.covariate)[-1].sum(), 0.0

    def init(self, task):
        return self.init_at_random(task, jax.random.key(0))

    def act(self, state, task, t, key):
        return jaxcb.Choice(task.in_turn(t))

    def update(self, state, task, choice, outcome):
        return *state[:2], state[2] + outcome.reward

    def diagnostics(self, state, task):
        return {"draw": jax.random.uniform(state[0]), "began": state[1], "paid": state[2]}


class Greedy(jaxcb.SoftmaxPolicy):
    sharpness: float = 2.0

    def init(self, task):
        return jaxcb.Tally.by_action(task)

    def logits(self, state, task, t):
        return self.sharpness * state.mean


class Stops(Greedy):
    def should_stop(self, state, task, t):
        return t > 5


def numpy_counterfactual(theta, observations, horizon, runs):
    rng, run = np.random.default_rng(0), np.arange(runs)
    rates = np.array([theta[0, [0, 3]].mean(), theta[1, [1, 2]].mean()])
    shapes, regret = np.ones((2, runs, 2, 2)), np.zeros(runs)
    for x in range(2):
        shapes[:, :, x, x] = observations / 2 * np.array([[rates[x]], [1 - rates[x]]])
    for _ in range(horizon):
        b, d = rng.integers(2, size=(2, runs))
        x, means = b ^ d, theta.T[b + 2 * d]
        won, lost = shapes[:, run, x]
        draws = rng.beta(np.maximum(won, 1e-300), np.maximum(lost, 1e-300))
        p = (won / (won + lost))[run, 1 - x]
        draws[run, np.where(p > rates[x], x, 1 - x)] *= 1 - abs(p - rates[x])
        action = draws.argmax(1)
        regret += means.max(1) - means[run, action]
        shapes[(rng.random(runs) >= means[run, action]).astype(int), run, x, action] += 1
    return regret


def assert_agree(sample, mean, se):
    assert abs(sample.mean() - mean) <= 4 * np.hypot(se, sample.std(ddof=1) / len(sample) ** 0.5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "theirs"),
    [("ts", "ts"), ("per-covariate:base=ts", "intent-ts"), ("counterfactual-ts", "causal-ts")],
)
def test_regret_is_the_references(shared, policy, theirs):
    for instance in json.loads((shared / "reference/covariates.json").read_text())["instances"]:
        assert instance["observations"] == CounterfactualTS().observations
        env = CASINO.replace(payouts=instance["theta"])
        for rounds, entry in instance["results"][theirs]["independent"]["regret"].items():
            result = jaxcb.simulate(policy, env, horizon=int(rounds), runs=4000)
            assert_agree(result.regret, entry["mean"], entry["se"])


def test_counterfactual_ts_is_its_formula_with_small_and_zero_shapes_and_under_a_shuffle():
    certain = np.array([[0, 0.2, 0.6, 0], [0.3, 1, 1, 0.1]])
    for theta, observations in [(UNEVEN.payouts, 200), (UNEVEN.payouts, 0.4), (certain, 3)]:
        env, policy = CASINO.replace(payouts=theta), CounterfactualTS(observations)
        result = jaxcb.simulate(policy, env, horizon=60, runs=4000, shuffle_actions=True)
        expected = numpy_counterfactual(theta, observations, 60, 4000)
        assert_agree(result.regret, expected.mean(), expected.std() / 4000**0.5)


def test_around_ucb_it_is_a_numpy_ucb_for_each_intent():
    result = play("per-covariate:base=ucb", UNEVEN)
    for run in range(8):
        copies = [Sums(2), Sums(2)]
        actions, _, rewards, intents = (each[run] for each in result.trajectories)
        for intent, action, reward in zip(intents, actions, rewards, strict=True):
            own = copies[intent]
            assert_greatest(action, own.mean + np.sqrt(np.log(400) / np.maximum(own.count, 1)))
            own.add(action, reward)
        assert result.diagnostics["rounds"][run].tolist() == np.bincount(intents).tolist()


@pytest.mark.parametrize(
    ("env", "batch_size"),
    [
        (Cycle([70, -3, 70, 10**9, 70]), 1),
        pytest.param(Flags([1, 0]), 6, marks=pytest.mark.slow),
        pytest.param(Counted([2, 0, 1]), 9, marks=pytest.mark.slow),
        pytest.param(Cycle([4.0, -1.0, 4.0]), 1, marks=pytest.mark.slow),
    ],
)
def test_each_copy_has_its_own_start_rounds_and_rewards(env, batch_size):
    result = play(PerCovariate(Rotation(), values=3), env, horizon=90, batch_size=batch_size)
    actions, _, rewards, shown = (each[0] for each in result.trajectories)
    facts = {name: each[0] for name, each in result.diagnostics.items()}
    used = np.flatnonzero(facts["rounds"])
    assert sorted(facts["covariates"][0, used]) == np.unique(shown).tolist()
    assert len(set(facts["draw"][used])) == len(used)
    for copy in used:
        own = shown == facts["covariates"][0, copy]
        np.testing.assert_array_equal(actions[own], np.arange(own.sum()) % 2)
        assert (facts["began"][copy], facts["paid"][copy]) == (shown[own][0], rewards[own].sum())


def test_values_that_first_come_in_one_batch_get_a_copy_each():
    result = play("per-covariate:base=ucb", Records([7, 6, 2, 9]), batch_size=8)
    assert result.diagnostics["rounds"][0].tolist() == [100] * 4 + [0] * 12
    assert result.regret.max() < 40 and not result.simple_regret.any()


def test_the_rows_of_a_log_are_not_rounds_of_a_copy():
    policy, key = PerCovariate(Rotation()), jax.random.key(0)
    task = jaxcb.make_task(CASINO, horizon=10)

    @jax.jit
    def step(state, t):
        choice = policy.act(state, task, t, key)
        return policy.update(state, task, choice, jaxcb.Outcome(0, 1.0)), choice.action

    times = jnp.array([0, 0, 0, 0, 1, 2, 3])
    state, actions = jax.lax.scan(step, policy.init(task), times)
    assert actions.tolist() == (times % 2).tolist()
    assert policy.diagnostics(state, task)["paid"].tolist() == [7, 0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "batch_size", "message"),
    [
        (Cycle([5, 6, 7, 8]), 1, "round 4 .*more values than per-covariate has copies, 3"),
        (Cycle([5, 6, 7, 8]), 20, "more values than per-covariate has copies, 3"),
        (Counted([0, 3]), 1, "round 2 .*covariate 3, but covariate_values=3"),
        (Cycle([1.0, 0.5]), 1, "round 2 .*whole numbers, got 0.5"),
    ],
)
def test_a_value_with_no_copy_is_an_error(env, batch_size, message):
    policy = PerCovariate("uniform", values=3)
    with pytest.raises(jaxcb.InputError, match=message):
        jaxcb.simulate(policy, env, horizon=12, batch_size=batch_size, backend="scan")


@pytest.mark.parametrize(
    ("policy", "env", "message"),
    [
        ("per-covariate", jaxcb.make_environment("paper-worst-case"), "per-covariate needs an env"),
        (PerCovariate(Stops()), CASINO, "Stops as a base: it may stop"),
        ("track-and-stop", CASINO, "one best action, but the means of Casino move"),
        ("counterfactual-ts", Cycle([0, 1]), "counterfactual-ts needs an environment like"),
        ("counterfactual-ts:observations=0", CASINO, "observations must be above 0"),
    ],
)
def test_what_cannot_be_played_is_refused(policy, env, message):
    with pytest.raises(jaxcb.InputError, match=message):
        jaxcb.simulate(policy, env, horizon=10)


@pytest.mark.slow
def test_the_gradient_in_a_wrapped_soft_max_is_that_of_an_enumeration():
    def exact(sharpness, counts, totals, rounds):
        total = 0
        for u, action in np.ndindex(4, 2) if rounds else ():
            cell, means = np.zeros((2, 2)), UNEVEN.payouts[:, u]
            intent = int(u in (1, 2))
            cell[intent, action] = 1
            weights = np.exp(sharpness * totals[intent] / np.maximum(counts[intent], 1))
            lost, won = (
                exact(sharpness, counts + cell, totals + paid * cell, rounds - 1) for paid in (0, 1)
            )
            later = means[action] * won + (1 - means[action]) * lost
            total += weights[action] / weights.sum() * (means.max() - means[action] + later) / 4
        return total

    def regret(policy):
        return jaxcb.expected_regret(policy, UNEVEN, horizon=3, runs=200_000, key=0)

    value, slope = jax.value_and_grad(regret)(PerCovariate(Greedy(1.0)))
    low, high = (exact(x, np.zeros((2, 2)), np.zeros((2, 2)), 3) for x in (0.99, 1.01))
    assert float(value) == pytest.approx((low + high) / 2, abs=0.005)
    assert float(slope.base.sharpness) == pytest.approx((high - low) / 0.02, abs=0.0015)


@pytest.mark.slow
def test_with_no_declared_count_it_keeps_the_contract_in_the_emulated_kernel():
    env = Records([7, 6, 2])
    jaxcb.testing.check_policy("per-covariate:base=ucb", env, horizon=20, backend="cuda-emulated")
