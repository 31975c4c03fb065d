"""Users' code that a fast path once got wrong. The right value is what plain JAX gives."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy import special
from scipy.special import kl_div
from scipy.stats import norm

import jaxcb

# A card divides and rounds in its own way, so there plain JAX would be no reference.
pytestmark = pytest.mark.usefixtures("on_the_cpu")

ENV = jaxcb.TabularEnvironment(np.ones((4, 1)), [[0.2], [0.4], [0.6], [0.8]])


class ByAction(jaxcb.IndexPolicy):
    def init(self, task):
        return jaxcb.Tally.by_action(task)


class Probe(jaxcb.Policy):
    """Reports `function(number, action)` of a random first action."""

    function: object = jaxcb.field(static=True)
    number: float = 41.0

    def init(self, task):
        return jax.tree.map(jnp.zeros_like, jax.eval_shape(self.function, self.number, 0))

    def act(self, state, task, t, key):
        return jaxcb.Choice((jax.random.bits(key) >> 30).astype(jnp.int32))

    def update(self, state, task, choice, outcome):
        return self.function(self.number, choice.action)

    def diagnostics(self, state, task):
        return state


def assert_as_in_jax(function, backend="cpu", width=8):
    result = jaxcb.simulate(
        Probe(function), ENV, horizon=1, runs=8, block_size=width, backend=backend
    )
    actions = result.action_counts.argmax(-1)
    assert 0 in actions
    assert len(set(actions)) > 2
    plain = jax.jit(function)
    for run, action in enumerate(actions):
        for name, expected in plain(np.float32(41), np.int32(action)).items():
            np.testing.assert_array_equal(result.diagnostics[name][run], expected, err_msg=name)


@jax.jit
def best_action(losses):
    return losses.argmin()


def awkward_values(number, action):
    place, table = action.astype(jnp.uint32) - 1, jnp.arange(21.0).reshape(7, 3)
    half = (jnp.array([300.0, 300.0, 10.0]) + action).astype(jnp.float16)
    multiple = (41 * action).astype(jnp.float32)
    return {
        "namesake": best_action(jnp.arange(4.0) + action),
        "unsigned row": table[place],
        "unsigned cell": table[place, place],
        "unsigned column": table[:, place],
        "unsigned window": lax.dynamic_update_slice(table, -table[:2, :2], [place, place]),
        "half product": half @ (half * jnp.array([1, -1, 1], jnp.float16)),
        # 41 * (1 / 41) is below 1.
        "by a field": jnp.floor(multiple / number),
        "by a constant": jnp.floor(multiple / 41.0),
    }


@pytest.mark.parametrize("width", [1, 8])
def test_places_half_precision_divisions_and_names_mean_what_they_do_in_jax(width):
    assert_as_in_jax(awkward_values, width=width)


@pytest.mark.parametrize("backend", ["cpu", "cuda-emulated"])
def test_functions_that_newer_versions_of_jax_keep_whole(backend):
    def special_values(number, action):
        x = (jnp.arange(3.0) + action + 1) / number
        values = jnp.log2(x), special.ndtr(x), special.ndtri(x), special.kl_div(x, x[::-1] / 2)
        return {"values": jnp.stack([*values, jax.vmap(jax.grad(jnp.tanh))(x)])}

    result = jaxcb.simulate(Probe(special_values), ENV, horizon=1, runs=8, backend=backend)
    x = (np.arange(3.0) + result.action_counts.argmax(-1)[:, None] + 1) / 41
    right = np.log2(x), norm.cdf(x), norm.ppf(x), kl_div(x, x[:, ::-1] / 2), np.cosh(x) ** -2
    np.testing.assert_allclose(result.diagnostics["values"], np.stack(right, 1), 1e-5, 1e-7)


def doubled(start):
    """From zero it never ends."""
    return lax.while_loop(lambda y: y < 100, lambda y: 2 * y, start)


def guarded_loops(number, action):
    def count_down(carry):
        return carry[0] - 1, carry[1] + doubled(carry[0])

    def solved(start):
        return lax.custom_linear_solve(lambda x: x, start, lambda _, x: doubled(x))

    def guarded(loop):
        return lax.cond(action > 0, loop, jnp.zeros_like, number * action)

    return {
        "true branch": guarded(doubled),
        "false branch": lax.cond(action == 0, lambda: action, lambda: doubled(action)),
        "in a scan": guarded(lambda x: lax.fori_loop(0, 2, lambda _, y: doubled(y), x)),
        "in a checkpoint": guarded(jax.checkpoint(doubled)),
        "in a solver": guarded(solved),
        "in a finished loop": lax.while_loop(lambda c: c[0] > 0, count_down, (action, 0))[1],
        "invariant": lax.cond(action > 9, lambda: doubled(number - 41), lambda: number),
    }


@pytest.mark.parametrize(("backend", "width"), [("cpu", 1), ("cpu", 8), ("scan", 8)])
def test_a_run_never_enters_a_loop_that_it_skips(backend, width):
    assert_as_in_jax(guarded_loops, backend, width)


def test_nor_one_in_a_loop_of_no_steps():
    """XLA lifts what is invariant out of a loop, so that this hangs even under `jax.jit`."""

    def no_steps(number, action):
        return {"value": lax.fori_loop(0, action // 9, lambda *_: doubled(number - 41), number)}

    result = jaxcb.simulate(Probe(no_steps), ENV, horizon=1, runs=8, backend="cpu")
    np.testing.assert_array_equal(result.diagnostics["value"], 41)


@pytest.mark.parametrize("backend", ["cpu", "scan"])
def test_a_run_never_calls_python_from_a_branch_that_it_skips(backend):
    def call(number, action):
        def share(action):
            return np.int32(12 // int(action))

        def ask():
            return jax.pure_callback(share, jax.ShapeDtypeStruct((), jnp.int32), action)

        return {"share": lax.cond(action > 0, ask, lambda: 0)}

    assert_as_in_jax(call, backend)


class Guarded(ByAction):
    def index(self, state, task, t, key):
        total = state.total.sum()
        scale = lax.cond(total > 0, doubled, lambda _: 100.0, total)
        # This one would not end in a round past the horizon.
        return state.mean + scale / doubled(task.horizon - t) * state.inverse_root


@pytest.mark.slow
def test_nor_does_a_rollout_under_vmap():
    def regret(run, horizon):
        return jaxcb.rollout(Guarded(), ENV, horizon=horizon, run=run).regret

    found = jax.vmap(regret)(jnp.arange(4), jnp.array([9, 9, 20, 20]))
    short, long = (jaxcb.simulate(Guarded(), ENV, horizon=n, runs=4).regret for n in (9, 20))
    np.testing.assert_allclose(found, [*short[:2], *long[2:]], rtol=1e-6)


def mapped_loops(number, action):
    def repeat(times, step=lambda row: 2 * row, first=None):
        first = jnp.arange(1.0, 4.0) if first is None else first
        return lax.fori_loop(0, times, lambda _, carry: step(carry), first)

    def last_key(times):
        key = repeat(times, lambda key: jax.random.fold_in(key, 1), jax.random.key(action))
        return jax.random.key_data(key)

    times = action + jnp.arange(3)
    return {
        # As many members as cells in each, so that a test laid along the wrong axis would fit.
        "square": jax.vmap(repeat)(times),
        "twice mapped": jax.vmap(jax.vmap(repeat))(jnp.stack([times, times[::-1]])),
        "alike in all runs": jax.vmap(doubled)(number * jnp.array([2.0, 0.25, 1.0])),
        "of keys": jax.vmap(last_key)(times),
        "guarded": lax.cond(action > 0, jax.vmap(doubled), lambda x: x, times),
    }


@pytest.mark.parametrize(
    ("backend", "width"), [("cpu", 1), ("cpu", 8), ("scan", 8), ("cuda-emulated", 8)]
)
def test_each_member_of_a_mapped_loop_stops_in_its_own_time(backend, width):
    assert_as_in_jax(mapped_loops, backend, width)


def test_every_tally_of_an_ensemble_sees_every_round():
    class Ensemble(jaxcb.IndexPolicy):
        def init(self, task):
            return jax.vmap(lambda _: jaxcb.Tally.by_action(task))(jnp.arange(4))

        def index(self, state, task, t, key):
            return (state.mean + state.inverse_root).mean(0)

        def update(self, state, task, choice, outcome):
            return jax.vmap(lambda tally: tally.add(choice.action, outcome))(state)

        def diagnostics(self, state, task):
            return {"seen": state.count}

    result = jaxcb.simulate(Ensemble(), ENV, horizon=100, runs=8, backend="cpu")
    for member in range(4):
        np.testing.assert_array_equal(result.diagnostics["seen"][:, member], result.action_counts)


@pytest.mark.slow
def test_sums_and_products_in_a_loop_compile_and_round_alike_at_any_width():
    class Iterating(ByAction):
        def _iterated(self, state):
            x, r = state.mean, state.inverse_root
            return lax.fori_loop(0, 5, lambda k, w: w * r / (w * w).sum() + x * x[k], x + r)

        def index(self, state, task, t, key):
            return self._iterated(state) + state.inverse_root

        def diagnostics(self, state, task):
            return {"last": self._iterated(state)}

    env = jaxcb.make_environment("random-benign", actions=100)
    one, many = (
        jaxcb.simulate(Iterating(), env, horizon=300, runs=64, block_size=width, backend="cpu")
        for width in (1, 64)
    )
    np.testing.assert_array_equal(one.diagnostics["last"], many.diagnostics["last"])
