"""A campaign that stops, sees covariates or is told a model, against runs of the same policy."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcb
from jaxcb import InputError, LivePolicy
from tests.engine.test_covariates import MEANS, Follower, Weather
from tests.engine.test_stopping import ENV, OPTIONS, Race, Rotation
from tests.live.test_live_policy import quick_compilation  # noqa: F401

TWO = {"actions": ["a", "b"], "contexts": [0], "marginals": [[1.0], [1.0]], "horizon": 50}


class Lead(Rotation):
    """Its rule can become false again."""

    def should_stop(self, state, task, t):
        return (jnp.ptp(state.total) >= 2) | (t >= 12)

    def recommend(self, state, task):
        return jaxcb.best_action(state.total, task)


class Table(jaxcb.Policy):
    def init(self, task):
        return jnp.zeros((2, 2))

    def act(self, state, task, t, key):
        if not isinstance(task.covariate, jax.core.Tracer) and task.covariate > 1:
            raise InputError("the table has two rows")
        return jaxcb.Choice(task.covariate)

    def update(self, state, task, choice, outcome):
        return state.at[task.covariate, choice.action].add(outcome.reward)

    def recommend(self, state, task):
        return state[task.covariate].argmax()

    def diagnostics(self, state, task):
        return {"paid": state}


class Hint(jaxcb.CausalModel):
    action: jax.Array


class Sky(NamedTuple):
    weather: jax.Array


class Listed(Weather):
    marginals = np.ones((2, 1))


class Hinting(Listed):
    hint: int = 1

    @property
    def told_model(self):
        return Hint(jnp.int32(self.hint))


class Obedient(Rotation):
    def act(self, state, task, t, key):
        return jaxcb.Choice(task.model.action if isinstance(task.model, Hint) else 0)


def reloaded(live, folder, **given):
    live.save(path := folder / "live.json")
    return LivePolicy.load(path, **given)


def test_it_stops_where_a_run_does():
    run = jaxcb.rollout(Race(4.0), ENV, horizon=OPTIONS["horizon"], trajectory=True)
    live = LivePolicy.for_environment(Race(4.0), ENV, horizon=OPTIONS["horizon"])
    rewards = np.asarray(run.trajectory.rewards)
    while not live.stopped:
        live.observe(ticket := live.select(), 0, rewards[ticket.number])
    assert run.stopped and live.rounds == run.stopping_time


def test_a_stop_outlasts_late_outcomes_and_a_file(tmp_path):
    live = LivePolicy(Lead(), **TWO)
    live.select_batch(10)
    for ticket in (1, 3):
        assert not live.stopped
        live.observe(ticket, 0, 1)
    live = reloaded(live, tmp_path, policy=Lead())
    for ticket in (0, 2, 4):
        live.observe(ticket, 0, 1)
    live = reloaded(live, tmp_path, policy=Lead())
    assert live.stopped and live.recommend() == "b"
    for select in (live.select, lambda: live.select_batch(99)):
        with pytest.raises(InputError, match="stopped after 10 decisions, and recommends 'b'"):
            select()
    live.retire("b")
    assert live.stopped and live.recommend() == "a"


def test_a_batch_ends_where_the_policy_stops():
    live = LivePolicy(Lead(), **TWO)
    assert len(live.select_batch(20)) == 12 and live.stopped


def test_a_late_outcome_is_learned_with_its_own_covariate(tmp_path):
    live = reloaded(LivePolicy(Table(), **TWO), tmp_path, policy=Table())
    with pytest.raises(InputError, match="round 1 went wrong: the table has two rows"):
        live.select(2)
    tickets = [live.select(covariate=1), live.select(0), *live.select_batch(2, np.array([1, 0]))]
    assert [ticket.action for ticket in tickets] == list("baba")
    live = reloaded(live, tmp_path, policy=Table())
    for ticket, reward in ((3, 0.25), (0, 1), (2, 0.5)):
        live.observe(ticket, 0, reward)
    assert live.diagnostics()["paid"] == [[0.25, 0], [0, 1.5]]
    assert list(live.history().covariate) == [1, 0, 1, 0]
    assert [live.recommend(covariate=value) for value in (0, 1)] == ["a", "b"]
    assert list(live.summary(covariate=1)["count"]) == [0, 2]
    for confounded in (live.recommend, live.summary, live.contenders, live.log):
        with pytest.raises(InputError, match="give covariate="):
            confounded()


def test_a_policy_that_cannot_start_without_a_covariate_waits_for_the_first(tmp_path):
    class Needy(Table):
        def init(self, task):
            return jnp.zeros((2, 2)) + task.covariate

    live = reloaded(LivePolicy(Needy(), **TWO), tmp_path, policy=Needy())
    with pytest.raises(InputError, match="covariate, which is missing"):
        live.select()
    assert live.select(1).action == "b"
    assert reloaded(live, tmp_path, policy=Needy()).diagnostics()["paid"] == [[1, 1], [1, 1]]


def test_a_covariate_that_does_not_fit_is_refused():
    live, plain = LivePolicy("ucb", covariate_values=2, **TWO), LivePolicy("ucb", **TWO)
    plain.select()
    for call, message in [
        (live.select, "covariate, which is missing"),
        (lambda: live.select(2), "covariate must be a whole number from 0 to 1"),
        (lambda: live.select(0.5), "covariate must be a whole number"),
        (lambda: live.select([0, 1]), r"covariate must have the shape \(\)"),
        (lambda: live.select("rain"), "covariate must be a number"),
        (lambda: live.select_batch(2, [0]), "covariates must be a list with one for each"),
        (lambda: live.select_batch(2, [0, -1]), "from 0 to 1"),
        (lambda: live.warm_start({"a": ["a"], "r": [1]}, action="a", reward="r"), "has a covar"),
        (lambda: plain.select(1), "has no covariate"),
        (lambda: LivePolicy.for_environment("ucb", ENV, horizon=9).select(1), "has no covariate"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    assert live.rounds == 0
    live.observe(live.select(1), 0, 1)
    assert live.summary()["count"].sum() == 1 and live.recommend() is not None


@pytest.mark.slow
def test_an_environment_gives_the_covariates_form_and_the_decisions_of_a_run(tmp_path):
    run = jaxcb.rollout(Follower(), Listed(MEANS), horizon=20, trajectory=True)
    actions, _, rewards, covariates = jax.device_get(run.trajectory)
    live = LivePolicy.for_environment(Follower(), Listed(MEANS), horizon=20)
    live.select_batch(20, [{"weather": value} for value in covariates["weather"]])
    live = reloaded(live, tmp_path, policy=Follower())
    for ticket in range(20)[::-1]:
        live.observe(ticket, 0, rewards[ticket])
    assert list(live.history().action) == list(map(str, actions))
    assert list(live.history().covariate_weather) == list(covariates["weather"])
    assert live.diagnostics()["paid"] == [rewards[covariates["weather"] == x].sum() for x in (0, 1)]


def test_a_covariate_of_a_users_class_needs_its_environment_again(tmp_path):
    class Named(Listed):
        def covariate(self, state):
            return Sky(state)

    live = LivePolicy.for_environment("ucb", Named(MEANS), horizon=9)
    live.select(Sky(1))
    with pytest.raises(InputError, match="env="):
        reloaded(live, tmp_path)
    assert reloaded(live, tmp_path, env=Named(MEANS)).select(Sky(0)) == live.select(Sky(0))


def test_a_users_model_is_needed_again_only_if_the_policy_reads_it(tmp_path):
    env, sky = Hinting(MEANS), {"weather": 0}
    live = LivePolicy.for_environment(Obedient(), env, horizon=9)
    for wrong, message in ((None, "reads a Hint.*env="), (Hinting(MEANS, 0), "differs")):
        with pytest.raises(InputError, match=message):
            reloaded(live, tmp_path, policy=Obedient(), env=wrong)
    with LivePolicy.open(tmp_path / "live.json", policy=Obedient(), env=env) as opened:
        assert opened.select(sky).action == "1"
    LivePolicy.for_environment(Rotation(), env, horizon=9).save(tmp_path / "other.json")
    assert LivePolicy.load(tmp_path / "other.json", policy=Rotation()).select(sky).action == "0"


def test_a_networks_model_is_kept_in_the_file(tmp_path):
    env = jaxcb.make_environment("asia")
    live = LivePolicy.for_environment("subset-ucb:parents=1", env, horizon=50)
    live.observe(live.select(), live.contexts[0], 1)
    assert reloaded(live, tmp_path).select_batch(5) == live.select_batch(5)
