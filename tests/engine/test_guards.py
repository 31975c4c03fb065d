"""Code as it is typed from a paper gives the right numbers, or an error that names the cause."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxcb
from jaxcb._engine import RunSpec, make_plan
from jaxcb._engine.guards.overflow import checked

ENV = jaxcb.TabularEnvironment(np.ones((3, 1)), [[0.4], [0.5], [0.6]])
HERE = r"test_guards\.py:\d+"


class Bonus(jaxcb.IndexPolicy):
    level: Callable

    def init(self, task):
        return jaxcb.Tally.by_action(task)

    def index(self, state, task, t, key):
        return state.mean + self.level(t, state.count, task) * state.inverse_root


def wraps(formula, *numbers):
    results, overflow = checked(lambda _, *x: formula(*x), Bonus(formula), *map(np.int32, numbers))
    np.testing.assert_array_equal(results, formula(*map(jnp.int32, numbers)))
    return overflow.cause


@pytest.mark.parametrize(
    ("formula", "last_sound"),
    [
        (lambda t: 1 / t**2, 46_340),
        (lambda t: jnp.log(t**4), 215),
        (lambda t: 1.0 * (t * t * t), 1290),
        (lambda t: 2**t, 30),
        (lambda t: 1 << t, 30),
        (lambda t: t + 1000, 2**31 - 1001),
        (lambda t: -5 - t, 2**31 - 5),
        (lambda t: jnp.full(4, t).sum() / 2, 2**29 - 1),
        (lambda t: jnp.full(2, t) @ jnp.full(2, t), 32_767),
        (lambda t: jnp.full(2, 2**30).at[1].add(t), 2**30 - 1),
        (lambda t: t.astype(jnp.int8), 127),
        (lambda t: (10 ** jnp.arange(12))[t], 9),
        (lambda t: lax.cond(t > 0, lambda: jnp.sqrt(t * t), lambda: 0.0), 46_340),
        (lambda t: lax.fori_loop(0, t, lambda _, x: 3 * x, 1), 19),
        (lambda t: jax.jit(lambda x: x * x)(t) > 0, 46_340),
    ],
)
def test_an_overflow_is_seen_from_the_first_number_that_wraps(formula, last_sound):
    assert wraps(formula, last_sound) is None
    assert "test_guards.py" in wraps(formula, last_sound + 1)


@pytest.mark.parametrize(
    "formula",
    [
        lambda t: jnp.where(t < 100, t**4, 0),
        lambda t: (t < 100) & (t**4 > 5),
        lambda t: (t > 100) | (t**4 > 5),
        lambda t: (t < 100) * t**4,
        lambda t: lax.cond(t < 100, lambda: t**4, lambda: t),
        lambda t: (t * 1103515245 + 12345) % 2**16,
        lambda t: (t * 1103515245) & 255,
        lambda t: t.astype(jnp.uint32) ** 4,
        lambda t: jax.random.randint(jax.random.key(t), (), -(2**31), 2**31 - 1),
        lambda t: jnp.argsort(jnp.array([t, -t, 2**31 - 1])) % t,
    ],
)
def test_an_overflow_that_does_no_harm_is_let_through(formula):
    assert wraps(formula, 70_000) is None


@pytest.mark.parametrize("backend", ["cpu", "scan", "cuda-emulated"])
@pytest.mark.slow
def test_a_run_names_the_round_and_the_line(backend):
    policy = Bonus(lambda t, n, task: jnp.log(jnp.maximum(t**4, 2)))
    assert jaxcb.simulate(policy, ENV, horizon=216, runs=8, backend=backend).mean > 0
    with pytest.raises(jaxcb.InputError, match=rf"round 217 of run 0 .*overflowed at .*{HERE}"):
        jaxcb.simulate(policy, ENV, horizon=400, runs=8, backend=backend)


@pytest.mark.slow
def test_so_do_a_rollout_and_a_live_policy():
    class Squared(Bonus):
        def init(self, task):
            return super().init(task), 1 / task.horizon**2

        def index(self, state, task, t, key):
            return state[0].mean - jnp.log(state[1]) * state[0].inverse_root

    with pytest.raises(jaxcb.InputError, match=rf"round 1 .*overflowed at .*{HERE}"):
        jaxcb.rollout(Squared(None), ENV, horizon=65_537, rounds=3)
    with pytest.raises(jaxcb.InputError, match=rf"overflowed at .*{HERE}"):
        jaxcb.LivePolicy.for_environment(Squared(None), ENV, horizon=65_537)


@pytest.mark.parametrize("shuffle_actions", [False, True])
def test_a_nan_index_names_its_action_and_round(shuffle_actions):
    policy = Bonus(lambda t, n, task: jnp.where((task.marginals[:, 0] < 1) & (t == 6), jnp.nan, 1))
    env = jaxcb.TabularEnvironment([[1, 0], [1, 0], [0.5, 0.5]], np.full((3, 2), 0.5))
    with pytest.raises(jaxcb.InputError, match=r"round 7 of run 0 .*NaN index for action 2\."):
        jaxcb.simulate(policy, env, horizon=20, runs=8, shuffle_actions=shuffle_actions)


class Own(jaxcb.Policy):
    """Chooses by `rule(total, count, t, key)`."""

    rule: Callable

    def init(self, task):
        return jnp.zeros(task.actions), jnp.zeros(task.actions)

    def act(self, state, task, t, key):
        return jaxcb.Choice(self.rule(*state, t, key))

    def update(self, state, task, choice, outcome):
        return state[0].at[choice.action].add(outcome.reward), state[1].at[choice.action].add(1)


def overflowing(t):
    """Finite up to round 8, as e^80 is."""
    return (weights := jnp.exp(10.0 * (t + 1) + jnp.zeros(3))) / weights.sum()


NAN_CHOICES = {
    "choice": lambda s, n, t, key: jax.random.choice(key, 3, p=overflowing(t)),
    "categorical": lambda s, n, t, key: jax.random.categorical(key, jnp.log(overflowing(t))),
    "by hand": lambda s, n, t, key: (overflowing(t).cumsum()[:2] < jax.random.uniform(key)).sum(),
    "arg-max": lambda s, n, t, key: jnp.argmax(overflowing(t) - n),
    "ties": lambda s, n, t, key: jnp.argmax((x := overflowing(t) - n) == x.max()),
}


@pytest.mark.parametrize("name", NAN_CHOICES)
def test_a_choice_of_ones_own_that_rests_on_a_nan_is_refused(name):
    with pytest.raises(jaxcb.InputError, match=rf"round (9|10) of .*NaN among them, at .*{HERE}"):
        jaxcb.simulate(Own(NAN_CHOICES[name]), ENV, horizon=20, runs=8, backend="scan")


def test_so_it_is_in_a_live_policy():
    live = jaxcb.LivePolicy.for_environment(Own(NAN_CHOICES["arg-max"]), ENV, horizon=20)
    for _ in range(8):
        live.observe(live.select(), 0, 1)
    with pytest.raises(jaxcb.InputError, match=r"round 9 .*NaN among them"):
        live.select()


@pytest.mark.parametrize(
    ("rule", "batch_size", "counts"),
    [
        (lambda s, n, t, key: jnp.argmax(0 * s / n - n), 1, [4, 4, 4]),
        (lambda s, n, t, key: jnp.argmax(0 * s / n - n), 4, [4, 4, 4]),
        (lambda s, n, t, key: jnp.where(t < 12, t // 6, jnp.argmax(s / n)), 1, [6, 6, 0]),
        (lambda s, n, t, key: jnp.where(jnp.isnan((s / n).max()), 1, 0), 1, [0, 12, 0]),
    ],
)
def test_a_nan_that_opens_the_run_or_is_set_aside_is_let_through(rule, batch_size, counts):
    result = jaxcb.simulate(Own(rule), ENV, horizon=12, runs=2, batch_size=batch_size)
    np.testing.assert_array_equal(result.action_counts, [counts] * 2)


def plain_sum(total, extra, n, reward):
    return total + reward, extra


def kahan_sum(total, excess, n, reward):
    increase = reward - excess
    return (after := total + increase), (after - total) - increase


def moving_average(mean, extra, n, reward):
    return mean + 0.01 * (reward - mean), extra


class Summing(jaxcb.Policy):
    rule: Callable
    reward: float = 0.7

    def init(self, task):
        return 0.0, 0.0, 0

    def act(self, state, task, t, key):
        return jaxcb.Choice(0)

    def update(self, state, task, choice, outcome):
        return *self.rule(*state, self.reward + 0 * outcome.reward), state[2] + 1


def test_a_sum_that_loses_its_terms_is_refused():
    # NumPy's own float32 sum shows the loss.
    assert abs(np.full(3 * 10**6, np.float32(0.7)).cumsum()[-1] / 2.1e6 - 1) > 0.01
    with pytest.raises(jaxcb.InputError, match=rf"float32 sum at .*{HERE}.*Tally"):
        jaxcb.simulate(Summing(plain_sum), ENV, horizon=3 * 10**6)
    # Whole numbers are exact up to 2^24.
    jaxcb.simulate(Summing(plain_sum, 1.0), ENV, horizon=3 * 10**6)
    with pytest.raises(jaxcb.InputError, match=r"by round 16,777,216 .*100%"):
        jaxcb.simulate(Summing(plain_sum, 1.0), ENV, horizon=3 * 10**7)


@pytest.mark.parametrize("rule", [kahan_sum, moving_average])
def test_a_sum_that_stays_right_is_let_through(rule):
    assert jaxcb.simulate(Summing(rule), ENV, horizon=5 * 10**6).action_counts[0, 0] == 5 * 10**6


class Coin(jaxcb.Environment):
    """It says `said`, and pays `paid` with chance `p`, which is `later` from round 300 to 700."""

    said: jax.Array
    p: jax.Array
    later: jax.Array
    paid: float = 1.0
    reward_range: tuple[float, float] = (0.0, 1.0)

    def action_means(self):
        return self.said

    def init(self, key):
        return 0

    def noise(self, key):
        return jax.random.uniform(key)

    def step(self, t, action, noise):
        p = jnp.where((t > 300) & (t < 700), self.later, self.p)
        return t + 1, jaxcb.Outcome(0, self.paid * (noise < p[action]))


P = [0.2, 0.6]


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        (Coin(P, [0.2, 0.57], P), r"action 1 a mean of 0\.57\d?, where action_means gives 0\.6"),
        (Coin(P, P, P[::-1]), r"after \d+ rounds.*define action_means_at"),
        (Coin(P, [0.01, 0.03], [0.01, 0.03], 20.0), r"a reward of 20, outside its reward_range"),
        (Coin([4, 12], P, P, 20.0), r"mean 4, outside its reward_range"),
    ],
)
def test_an_environment_that_is_not_what_it_says_is_refused(env, cause):
    with pytest.raises(jaxcb.InputError, match=cause):
        jaxcb.simulate("ucb:scale=1", env, horizon=1000, runs=8)


@pytest.mark.slow
def test_one_that_is_passes_even_with_a_rare_jackpot():
    rare = [1e-5, 2e-5]
    for env in (Coin(P, P, P), Coin([1.0, 2.0], rare, rare, 1e5, (0.0, np.inf))):
        assert jaxcb.simulate("ucb:scale=1", env, horizon=1000, runs=8).mean > 0
    with pytest.raises(jaxcb.InputError, match="where action_means gives"):
        jaxcb.rollout("ucb", Coin(P, P[::-1], P), horizon=10)


class Swapped(jaxcb.Environment):
    """Draws context 1 with the chance of context 0."""

    marginals: jax.Array

    def action_means(self):
        return jnp.full(2, 0.5)

    def noise(self, key):
        return jax.random.uniform(key, (2,))

    def step(self, state, action, noise):
        context = (noise[0] < self.marginals[action, 0]).astype(int)
        return state, jaxcb.Outcome(context, (noise[1] < 0.5).astype(float))


def test_contexts_must_follow_the_marginals_that_a_policy_reads():
    def play(policy, marginals, **options):
        return jaxcb.simulate(policy, Swapped(marginals), horizon=10, runs=2, **options).mean

    uneven = np.array([[0.5, 0.5], [0.45, 0.55]])
    for shuffle_actions in (False, True):
        with pytest.raises(jaxcb.InputError, match="contexts of action 1 by that row"):
            play("c-ucb", uneven, shuffle_actions=shuffle_actions)
    assert play("c-ucb", np.full((2, 2), 0.5)) == play("ucb", uneven) == 0
    assert play("c-ucb", uneven, told_marginals=uneven[:, ::-1]) == 0


class ByCause(jaxcb.IndexPolicy):
    read: Callable

    def init(self, task):
        return jnp.zeros(3)

    def index(self, state, task, t, key):
        return jnp.zeros(task.actions).at[0].set(1)

    def update(self, state, task, choice, outcome):
        return state + self.read(task, outcome.context)

    def diagnostics(self, state, task):
        return {"ones": state}


def ones(read, **form):
    env = jaxcb.make_environment("parallel", causes=3, chances=[0, 0.5, 1], **form)
    return jaxcb.simulate(ByCause(read), env, horizon=200, runs=8).diagnostics["ones"].mean(0) / 200


def test_the_nodes_of_a_context_are_read_alike_in_either_form():
    def decoded(task, context):
        return (context >> jnp.arange(2, -1, -1)) & 1

    for found in (
        ones(lambda task, context: task.node_values(context)),
        ones(lambda task, context: task.node_values(context), sampled=True),
        ones(lambda task, context: context, sampled=True),
        ones(decoded),
    ):
        np.testing.assert_allclose(found, [0, 0.5, 1], atol=0.05)
    with pytest.raises(jaxcb.InputError, match=r"task\.node_values.*sampled=True"):
        ones(lambda task, context: context)


def test_a_node_read_from_one_number_names_the_way_to_read_it():
    class First(Own):
        def update(self, state, task, choice, outcome):
            return state[0] + outcome.context[0], state[1]

    with pytest.raises(jaxcb.InputError, match=r"task\.node_values\(context\)"):
        jaxcb.simulate(First(lambda *_: 0), jaxcb.make_environment("parallel", causes=4), horizon=2)


def test_a_table_tells_its_network_and_keeps_it_in_a_file(tmp_path):
    told = []

    class Curious(Bonus):
        def validate(self, task):
            told.append((task.graph, task.model.nodes, task.interventions.tolist()))

    problem = jaxcb.causal.make_problem("asia")
    table = jaxcb.from_network(problem.network, **problem.arguments)
    jaxcb.save_environment(table, tmp_path / "asia.json")
    sampled = jaxcb.from_network(problem.network, **problem.arguments, sampled=True)
    for env in (sampled, table, jaxcb.load_environment(tmp_path / "asia.json")):
        make_plan(Curious(lambda *_: 1), env, RunSpec(1), runs=1)
        assert len(repr(env)) < 1500
    assert told[0] == told[1] == told[2]
    assert told[0][0] == problem.network.graph
