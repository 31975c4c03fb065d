"""An environment that shows the learner something before it acts."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcb

MEANS = np.array([[0.9, 0.2], [0.1, 0.6]])


class Weather(jaxcb.Environment):
    """Each round's weather is a fair coin, and decides which action is best."""

    means: jax.Array = jaxcb.field(ndim=2)

    def init(self, key):
        return jax.random.bernoulli(key).astype(jnp.int32)

    def covariate(self, state):
        return {"weather": state}

    def action_means_at(self, state):
        return self.means[state]

    def noise(self, key):
        return jax.random.uniform(key, (2,))

    def step(self, state, action, noise):
        reward = (noise[0] < self.means[state, action]).astype(float)
        return (noise[1] < 0.5).astype(jnp.int32), jaxcb.Outcome(0, reward)


class Follower(jaxcb.SoftmaxPolicy):
    """Leans to the action with the weather's number, and counts where it was paid."""

    lean: float = 1.0

    def init(self, task):
        return jnp.zeros(2, jnp.int32) + 0 * task.covariate["weather"]

    def logits(self, state, task, t):
        return self.lean * (jnp.arange(2) == task.covariate["weather"])

    def update(self, state, task, choice, outcome):
        return state + (jnp.arange(2) == task.covariate["weather"]) * (outcome.reward > 0)

    def diagnostics(self, state, task):
        return {"paid": state}


@pytest.mark.parametrize(
    "backend",
    ["cpu", *(pytest.param(x, marks=pytest.mark.slow) for x in ("scan", "cuda-emulated"))],
)
def test_each_round_is_acted_on_learned_from_and_charged_by_its_own_covariate(backend):
    batch = jaxcb.stack([Weather(MEANS), Weather(MEANS[::-1])])
    options = {"horizon": 50, "runs": 32, "batch_size": 4, "trajectories": True}
    result = jaxcb.simulate(Follower(40.0), batch, backend=backend, **options)
    actions, _, rewards, covariates = result.trajectories
    np.testing.assert_array_equal(actions, weather := covariates["weather"])
    assert 0.45 < weather.mean() < 0.55 and not result.regret[0].any()
    np.testing.assert_allclose(result.regret[1], np.where(weather[1], 0.7, 0.5).sum(1), 1e-5)
    paid = [(rewards * (weather == value)).sum(-1) for value in (0, 1)]
    np.testing.assert_array_equal(result.diagnostics["paid"], np.stack(paid, -1))


@pytest.mark.slow
def test_a_gradient_goes_through_a_policy_that_reads_it():
    def regret(policy):
        return jaxcb.expected_regret(policy, Weather(MEANS), horizon=20, runs=256, key=0)

    # A round loses 0.6 on average, with the chance 1 / (1 + e^lean).
    value, slope = jax.value_and_grad(regret)(Follower())
    assert float(value) == pytest.approx(12 / (1 + np.e), rel=0.08)
    assert float(slope.lean) == pytest.approx(-12 * np.e / (1 + np.e) ** 2, rel=0.15)


@pytest.mark.slow
def test_a_policy_that_ignores_it_runs_and_the_checkers_pass():
    result = jaxcb.simulate("ucb", Weather(MEANS), horizon=400, runs=64)
    assert 0.25 * 400 - 4 < result.mean < 0.35 * 400
    jaxcb.testing.check_policy(Follower(), Weather(MEANS))
    jaxcb.testing.check_environment(Weather(MEANS), draws=2000, horizon=100)
