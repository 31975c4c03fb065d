"""A notebook changes a constant between two calls. Compiled code goes by what it computes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxcb
from jaxcb._engine import RunSpec, make_plan

ENV = jaxcb.TabularEnvironment([[1.0]] * 4, [[0.2], [0.4], [0.6], [0.8]])
SETTINGS = {"favourite": 0}


def favourite(*_):
    return jnp.int32(SETTINGS["favourite"])


# JAX itself keeps the trace of a function that these are given.
WAYS = {
    "directly": favourite,
    "jit": jax.jit(favourite),
    "cond": lambda t: lax.cond(t >= 0, favourite, jnp.int32, t),
    "fori_loop": lambda t: lax.fori_loop(0, 2, favourite, t),
    "while_loop": lambda t: lax.fori_loop(0, t + 1, favourite, t),
}


class Stubborn(jaxcb.IndexPolicy):
    way: str = "directly"

    def init(self, task):
        return ()

    def index(self, state, task, t, key):
        return 1.0 * (jnp.arange(task.actions) == WAYS[self.way](t))


def simulated(policy):
    return jaxcb.simulate(policy, ENV, horizon=3, runs=1).action_counts.argmax()


def rolled_out(policy):
    return jaxcb.rollout(policy, ENV, horizon=3).action_counts.argmax()


def expected(policy):
    return 3 - round(float(jaxcb.expected_regret(policy, ENV, horizon=5, runs=1, key=0)))


def live(policy):
    return int(jaxcb.LivePolicy.for_environment(policy, ENV, horizon=3).select().action)


@pytest.mark.parametrize(
    ("play", "way"),
    [
        (simulated, "directly"),
        (simulated, "jit"),
        (rolled_out, "directly"),
        (live, "directly"),
        (live, "jit"),
        (expected, "cond"),
    ],
)
@pytest.mark.slow
def test_a_changed_global_is_noticed(monkeypatch, play, way):
    for action in (1, 2):
        monkeypatch.setitem(SETTINGS, "favourite", action)
        assert play(Stubborn(way)) == action


@pytest.mark.parametrize("way", WAYS)
def test_wherever_it_is_read(monkeypatch, way):
    def program(action):
        monkeypatch.setitem(SETTINGS, "favourite", action)
        return make_plan(Stubborn(way), ENV, RunSpec(3), runs=1).traced

    assert program(1) != program(2) == program(2)


def test_so_is_a_class_constant_and_the_same_code_is_not_compiled_again(count_compilations):
    def defined():
        class Fixed(Stubborn):
            action = 1

            def index(self, state, task, t, key):
                return 1.0 * (jnp.arange(task.actions) == self.action)

        return Fixed

    kind = defined()
    assert simulated(kind()) == 1
    with count_compilations() as seen:
        assert simulated(defined()()) == 1
    assert not seen
    kind.action = 3
    assert simulated(kind()) == 3


def test_and_in_the_jitted_helper_of_an_environment_that_a_built_in_plays(monkeypatch):
    class Capricious(jaxcb.TabularEnvironment):
        def step(self, state, action, noise):
            state, outcome = super().step(state, action, noise)
            return state, outcome._replace(reward=1.0 * (action == WAYS["jit"]()))

    def program(action):
        monkeypatch.setitem(SETTINGS, "favourite", action)
        return make_plan("ucb", Capricious(ENV.marginals, ENV.means), RunSpec(3), runs=1).traced

    assert len({program(action) for action in (1, 2, 3, 3)}) == 3


def nudged_by(prior, way=lambda function: function):
    nudge = way(lambda index: index + prior)

    class Nudged(jaxcb.IndexPolicy):
        def init(self, task):
            return jaxcb.Tally.by_action(task)

        def index(self, state, task, t, key):
            return nudge(state.mean + state.inverse_root)

    return Nudged()


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
@pytest.mark.parametrize(
    "way", [lambda f: f, jax.jit, lambda f: lambda x: lax.cond(x[0] > 0, f, f, x)]
)
def test_an_array_that_is_edited_in_place_makes_another_program(dtype, way):
    prior, programs = np.zeros(4, dtype), []
    policy = nudged_by(prior, way)
    # JAX keeps its converted copy while anything holds it.
    held = jax.make_jaxpr(lambda x: x + prior)(1.0)
    for prior[0] in (5, 0, 5):
        programs.append(make_plan(policy, ENV, RunSpec(3), runs=1).traced)
    assert held.consts and programs[0] == programs[2] != programs[1]


def smoothed(policy):
    return 3 - round(float(jaxcb.adversary.smoothed_regret(policy, ENV, horizon=5, steps=5)))


@pytest.mark.parametrize(
    "play",
    [simulated, live]
    + [pytest.param(each, marks=pytest.mark.slow) for each in (rolled_out, expected, smoothed)],
)
def test_and_plays_otherwise(play, count_compilations):
    policy = nudged_by(prior := np.array([0.0, 9, 0, 0]), jax.jit)
    assert play(policy) == 1
    prior[2] = 20
    assert play(policy) == 2
    with count_compilations() as seen:
        assert play(policy) == 2
    assert not seen


@pytest.mark.slow
def test_a_gradient_follows_too():
    lean = np.zeros(4)
    leaning = jax.jit(lambda w: w * lean)

    class Leaning(jaxcb.SoftmaxPolicy):
        w: float

        def init(self, task):
            return ()

        def logits(self, state, task, t):
            return leaning(self.w)

    slope = jax.grad(lambda w: jaxcb.expected_regret(Leaning(w), ENV, horizon=4, runs=2, key=0))
    for lean[0] in (1, -2):
        # At even chances it is the covariance of the lean and the gap, in each round.
        assert slope(0.0) == pytest.approx(4 * lean[0] * (0.6 - 0.3) / 4)


def test_a_space_follows_its_function(monkeypatch, count_compilations):
    shifts = np.zeros(2)
    shifted = jax.jit(lambda mean: mean + shifts + 0.1 * favourite() * jnp.arange(2))

    def build(mean):
        return jaxcb.TabularEnvironment(jnp.ones((2, 1)), shifted(mean)[:, None])

    def gaps():
        members = space.sample(2), space._environment(np.zeros(1))
        return np.concatenate([np.diff(each.means[..., 0]).ravel() for each in members])

    space = jaxcb.adversary.Space.from_function(build, low=0.1, high=0.4)
    for steps, shifts[1] in [(1, 0), (2, 0), (2, 0.3)]:
        monkeypatch.setitem(SETTINGS, "favourite", steps)
        np.testing.assert_allclose(gaps(), 0.1 * steps + shifts[1], atol=1e-6)
    with count_compilations() as seen:
        gaps()
    assert not seen
