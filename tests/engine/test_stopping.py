"""Runs that a policy ends, against runs of the same policy that go on."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcb
from jaxcb import adversary, sweeps

ENV = jaxcb.TabularEnvironment([[1.0]] * 3, [[0.5], [0.6], [0.3]])
OPTIONS = {"horizon": 60, "runs": 70, "curve_points": 60, "trajectories": True}


class Rotation(jaxcb.Policy):
    def init(self, task):
        return jaxcb.Tally.by_action(task)

    def act(self, state, task, t, key):
        return jaxcb.Choice(t % task.actions)

    def update(self, state, task, choice, outcome):
        return state.add(choice.action, outcome)

    def recommend(self, state, task):
        return jaxcb.best_action(state.total)


class Race(Rotation):
    """Stops when an action has won so many times. It would fail if it were played on."""

    wins: float = 12.0

    def act(self, state, task, t, key):
        return jaxcb.Choice(jnp.where(state.total.max() > self.wins + 9, -1, t % task.actions))

    def should_stop(self, state, task, t):
        return state.total.max() >= self.wins


@pytest.fixture(scope="module")
def expected():
    """Each run's stopping time, recommendation and curve, from the rounds of an endless one."""
    endless = jaxcb.simulate(Rotation(), ENV, **OPTIONS)
    actions, _, rewards = endless.trajectories
    wins = (rewards[..., None] * (actions[..., None] == np.arange(3))).cumsum(1)
    has_won = wins.max(2)[:, :-1] >= 12
    times = np.where(has_won.any(1), has_won.argmax(1) + 1, 60)
    chosen = wins[np.arange(70), times - 1].argmax(1)
    played = np.where(np.arange(60) < times[:, None], actions, chosen[:, None])
    return times, has_won.any(1), chosen, np.array([0.1, 0, 0.3])[played].cumsum(1)


@pytest.mark.parametrize(
    "backend", ["cpu", "scan", pytest.param("cuda-emulated", marks=pytest.mark.slow)]
)
def test_a_run_ends_where_its_policy_says_and_is_charged_its_recommendation(backend, expected):
    times, stopped, chosen, curve = expected
    result = jaxcb.simulate(Race(), ENV, backend=backend, **OPTIONS)
    assert 5 < stopped.sum() < 65
    np.testing.assert_array_equal(result.stopping_time, times)
    np.testing.assert_array_equal(result.stopped, stopped)
    np.testing.assert_array_equal(result.errors, stopped & (chosen != 1))
    np.testing.assert_allclose(result.curve, curve, atol=1e-5)
    np.testing.assert_array_equal(result.trajectories.actions < 0, np.arange(60) >= times[:, None])
    assert np.isnan(result.mean_stopping_time.mean) and "reached the cap" in repr(result)
    # It would take hours if any round were played after the last run has stopped.
    capless = jaxcb.simulate(Race(), ENV, horizon=2 * 10**9, runs=70, backend=backend)
    np.testing.assert_array_equal(capless.stopping_time[stopped], times[stopped])
    assert capless.mean_stopping_time.mean == capless.stopping_time.mean() > times.mean()
    left = 2 * 10**9 - capless.stopping_time
    np.testing.assert_allclose(capless.regret, left * capless.simple_regret, 1e-6, 20)


@pytest.mark.slow
def test_rollouts_and_the_expected_regret_agree_and_a_gradient_is_refused(expected):
    times, stopped, _, curve = expected

    def halves(run):
        first = jaxcb.rollout(Race(), ENV, horizon=60, run=run, rounds=55)
        return jaxcb.rollout(Race(), ENV, horizon=60, run=run, resume=first)

    found = jax.jit(jax.vmap(halves))(np.arange(70))
    np.testing.assert_array_equal([found.stopping_time, found.stopped], [times, stopped])
    np.testing.assert_allclose(found.regret, curve[:, -1], atol=1e-5)

    def mean(env):
        return jaxcb.expected_regret(Race(), env, horizon=60, runs=70, key=0)

    assert float(mean(ENV)) == pytest.approx(curve[:, -1].mean(), rel=1e-5)
    with pytest.raises(jaxcb.InputError, match="may stop has no gradient"):
        jax.grad(mean)(ENV)


def test_tables_never_pass_off_a_capped_run_as_a_stopped_one(tmp_path, expected):
    times, stopped, chosen, _ = expected
    spec = {"runs": 70, "horizons": [60, 10**9], "environments": [ENV], "policies": [Race()]}
    results = sweeps.run(spec, tmp_path)
    capped, free = results.summary().itertuples()
    assert np.isnan(capped.stopping_time) and capped.rounds_played == pytest.approx(times.mean())
    assert capped.share_capped == pytest.approx(1 - stopped.mean())
    assert capped.error_rate == pytest.approx((stopped & (chosen != 1)).mean())
    runs = results.runs().query("horizon > 60")
    assert (free.share_capped, free.stopping_time) == (0, runs.stopping_time.mean())
    assert free.stopping_time_error == pytest.approx(runs.stopping_time.sem())


def test_a_tie_for_best_is_given_as_the_reason():
    tied = ENV.replace(means=[[0.1], [0.1], [0.0]])
    with pytest.warns(jaxcb.GuaranteeWarning, match="70 of 70 runs.* two actions tie for best"):
        assert jaxcb.simulate(Race(), tied, **OPTIONS).capped_by_tie.all()


@pytest.mark.slow
def test_feedback_in_batches_stops_at_their_ends_and_the_checker_passes():
    result = jaxcb.simulate(Race(), ENV, horizon=999, runs=64, batch_size=7, shuffle_actions=True)
    assert result.stopped.all() and not (result.stopping_time % 7).any()
    jaxcb.testing.check_policy(Race(3.0), ENV)


def test_an_answer_that_is_not_one_flag_is_refused():
    class Vague(Race):
        def should_stop(self, state, task, t):
            return state.total >= self.wins

    with pytest.raises(jaxcb.InputError, match="should_stop must give one true or false"):
        jaxcb.simulate(Vague(), ENV, horizon=9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("objective", "worst"), [("stopping-time", 22), ("error", 0.5), ("simple-regret", 0.1)]
)
@pytest.mark.filterwarnings("ignore::jaxcb.GuaranteeWarning")
def test_the_adversary_maximises_the_objective_that_it_is_given(objective, worst):
    space = adversary.Space(3, 1, mean_range=(0.2, 0.9))
    found = adversary.search(Race(3.0), space, horizon=200, objective=objective, effort=0.05)
    assert found.value.mean > worst and f"{objective}=" in repr(found)
    if objective == "stopping-time":
        assert found.environment.means.max() < 0.23


def test_an_objective_that_needs_stopping_is_refused_for_a_policy_that_never_does():
    with pytest.raises(jaxcb.InputError, match="ucb has no should_stop"):
        adversary.search("ucb", adversary.Space(3, 1), horizon=9, objective="error")
