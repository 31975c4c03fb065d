"""What is not known to be continuous in a field has no gradient in it."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax import lax

import jaxcb
from jaxcb._engine import RunSpec, checked_problem
from jaxcb._gradients.validity import unreachable

ENV = jaxcb.TabularEnvironment([[1.0], [1.0]], [[0.6], [0.4]])
NETWORK = eqx.nn.MLP(2, 2, 4, 2, jax.nn.elu, key=jax.random.key(0))


@jax.custom_jvp
def straight_through(x):
    return jnp.round(x)


@jax.custom_vjp
def reversed_gradient(x):
    return x


straight_through.defjvps(lambda tangent, *_: tangent)
reversed_gradient.defvjp(lambda x: (x, None), lambda _, cotangent: (-cotangent,))


def huber(x, w):
    return jnp.where(abs(x) < w, x**2 / (2 * w), abs(x) - w / 2)


def safely(top, bottom, is_safe):
    return jnp.where(is_safe, top / jnp.where(is_safe, bottom, 1), 0)


KINKS = {
    "selu": lambda x, w: jax.nn.selu(x) + jax.nn.celu(x) + jax.nn.sparse_plus(x),
    "gelu": lambda x, w: jax.nn.gelu(x) + jax.nn.gelu(x, False) + jax.nn.mish(x),
    "clipped": lambda x, w: jnp.clip(x, -w, w) + abs(x) + jax.nn.relu6(x) + jax.nn.hard_swish(x),
    "huber": lambda x, w: huber(x, w) + huber(x, 0.3) + optax.huber_loss(x),
    "shifted": lambda x, w: jnp.where(x - 0.6 > 0, x, 0.6) + jnp.where(2 * x > 1, x * x, 0.25),
    "between": lambda x, w: jnp.where((x > 0) & (x < 1), x * (1 - x), 0),
    "product": lambda x, w: x * (x > 0) + (1 - (x > 0)) * w * jnp.expm1(x),
    "shrunk": lambda x, w: jnp.sign(x) * jnp.maximum(abs(x) - 0.1, 0),
    "rows": lambda x, w: jnp.where((x > 0)[:, None], x[:, None] * x, 0).sum(1),
    "branch": lambda x, w: lax.cond(w > 1, lambda: x * w, lambda: x),
    "soft-max": lambda x, w: jax.nn.softmax(x) + jax.nn.log_softmax(x) + jax.nn.logsumexp(x, b=w),
    "entropy": lambda x, w: jnp.where(x > 0, x * jnp.log(jnp.where(x > 0, x, 1)), 0),
    "root": lambda x, w: jnp.where(x > 0, jnp.sqrt(jnp.where(x > 0, x, 1)), 0),
    "divided": lambda x, w: safely(w, x, x != 0) + safely(x, x @ x, x @ x > 0),
    "masked": lambda x, w: jnp.where(jnp.isfinite(y := x + jnp.log(jnp.arange(2))), y, 0),
    "normal": lambda x, w: jax.scipy.stats.norm.cdf(x) + jax.scipy.stats.norm.logcdf(x),
    "bits": lambda x, w: jnp.where(x > 0, x * jnp.log2(jnp.where(x > 0, x, 1)), 0),
    "polynomial": lambda x, w: jnp.polyval(jnp.array([1.0, 2, 3]), x) + jax.grad(jnp.tanh)(w),
    "beta": lambda x, w: jax.scipy.special.betaln(1 + x * x, w),
    "quantile": lambda x, w: jax.scipy.stats.norm.ppf(jax.nn.sigmoid(x)),
    "statistics": lambda x, w: jnp.median(x) + jax.nn.standardize(x) + x / jnp.linalg.norm(x),
    "factored": lambda x, w: (
        jnp.linalg.cholesky(m := jnp.eye(4) + w * w)[0, :2]
        + jnp.linalg.slogdet(m)[1] * jnp.linalg.inv(m)[0, :2] * jnp.linalg.det(m)
    ),
    "network": lambda x, w: NETWORK(x),
    "relu": lambda x, w: jnp.where(x > 0, x, 0),
    "leaky": lambda x, w: jax.nn.leaky_relu(x, w),
    "elu": lambda x, w: jax.nn.elu(x),
    "hard-tanh": lambda x, w: jax.nn.hard_tanh(x),
    "greater": lambda x, w: jnp.where(x < w, w, x),
    "guards": lambda x, w: jax.nn.softplus(x) - jax.nn.logsumexp(x),
    "mapped": lambda x, w: jax.lax.map(lambda each: jnp.where(each > 0, each, 0), x),
    "counted": lambda x, w: jax.lax.scan(lambda n, each: (n + 1, each * (n > 0)), 0, x)[1],
    "sorted": lambda x, w: jnp.sort(x) + jax.lax.top_k(x, 2)[0],
    "solved": lambda x, w: jnp.linalg.solve(jnp.eye(2) + w * w, x),
}
JUMPS = {
    "no gap": lambda x, w: jnp.where(x.max() - x == 0, 4 + x, x),
    "at a cap": lambda x, w: jnp.where(jnp.minimum(x, 0.8) == 0.8, 4 + x, x),
    "finite": lambda x, w: jnp.where(jnp.isfinite(jnp.log(jnp.maximum(x, 0))), 4 + x, x),
    "a number": lambda x, w: jnp.nan_to_num(jnp.sqrt(x), nan=3.0),
    "a real root": lambda x, w: jnp.where(jnp.sqrt(x) >= 0, 4 + x, x),
    "stopped": lambda x, w: jnp.where(lax.stop_gradient(x) > 0.6, 4 + x, x),
    "parting late": lambda x, w: jnp.where(x > 0, x + jnp.where(jnp.arange(2) > 5, 4, 0), x),
    "in a call": lambda x, w: jax.custom_batching.sequential_vmap(lambda y: y + (y > 0))(x),
    "custom": lambda x, w: straight_through(x),
    "straight through": lambda x, w: x + lax.stop_gradient(jnp.round(x) - x),
    "after a known function": lambda x, w: jax.nn.logsumexp(x, b=x) + (x < 0) + 0 * x,
    "sign": lambda x, w: x + jnp.sign(x),
    "sign by division": lambda x, w: x / abs(x),
    "sign by safe division": lambda x, w: safely(x, abs(x), x != 0),
    "one-sided pole": lambda x, w: safely(jnp.sin(x), x, x > 0),
    "pole at a kink": lambda x, w: safely(w, jax.nn.relu(x), jax.nn.relu(x) != 0),
    "one boundary twice": lambda x, w: x + 1.0 * (x > 0) * (2 * x > 0) * (x**3 > 0),
    "columns": lambda x, w: jnp.where((x > 0)[:, None], x[None, :], 0).sum(1),
    "small": lambda x, w: jnp.where(x > 0, x + 1e-7, 0) * 1e7,
    "ruled out": lambda x, w: jnp.where(x < 0, -jnp.inf, x),
    "truth": lambda x, w: x + jax.nn.relu(x).astype(bool),
    "integer": lambda x, w: x + x.astype(int),
    "bits": lambda x, w: x + (lax.bitcast_convert_type(x, jnp.int32) >> 31),
    "next": lambda x, w: jnp.nextafter(0.0, x),
    "angle": lambda x, w: jnp.arctan2(x, -w),
    "callback": lambda x, w: x + jax.pure_callback(np.floor, x, lax.stop_gradient(x)),
    "threshold": lambda x, w: jnp.where(x > 0.5, x, 0),
    "field": lambda x, w: jnp.where(w > 0.5, x, 2 * x),
    "branch": lambda x, w: jax.lax.cond(x[0] > 0, lambda: x + 1, lambda: x),
    "arg-max": lambda x, w: x * (x * x + w)[(-x).argmax() - 1],
    "rounded": lambda x, w: jnp.where(jnp.floor(x) > 0, jnp.floor(x), 0) + x,
    "mapped": lambda x, w: jax.lax.map(lambda each: jnp.where(each > 0.5, each, 0), x),
    "carried": lambda x, w: x + jax.lax.scan(lambda last, each: (each, last > 0), 0.0, x)[1],
    "repeated": lambda x, w: x * jax.lax.while_loop(lambda n: n < w, lambda n: n + 1, 0.0),
    "ranked": lambda x, w: x + jnp.argsort(x),
    "top": lambda x, w: x + jax.lax.top_k(x, 2)[1],
    "leader": lambda x, w: jnp.where(x == x.max(), x + 1, x),
    "remainder": lambda x, w: jnp.fmod(x, 0.3),
}


class Shaped(jaxcb.SoftmaxPolicy):
    w: float = 1.0
    shape: Callable = lambda x, w: x

    def init(self, task):
        return jaxcb.Tally.by_action(task)

    def logits(self, state, task, t):
        return self.shape(self.w * state.mean - 0.25, self.w)


def jumps(policy):
    return set(unreachable(checked_problem(policy, ENV, RunSpec(3)))[0])


@pytest.mark.parametrize("name", KINKS)
def test_a_kink_has_a_gradient(name):
    assert not jumps(Shaped(shape=KINKS[name])) & {"policy.w", "task.marginals"}


@pytest.mark.parametrize("name", JUMPS)
def test_a_jump_has_none(name):
    assert "policy.w" in jumps(Shaped(shape=JUMPS[name]))


def test_the_learned_policy_has_one():
    assert not jumps(jaxcb.make_policy("learned")) & {"policy.weights", "task.marginals"}


def test_the_refusal_names_the_line():
    def regret(w):
        return jaxcb.expected_regret(Shaped(w, JUMPS["no gap"]), ENV, horizon=3, runs=2, key=0)

    line = JUMPS["no gap"].__code__.co_firstlineno
    with pytest.raises(jaxcb.InputError, match=rf"gradient in Shaped\.w.*test_kinks\.py:{line}:"):
        jax.eval_shape(jax.grad(regret), 1.0)


def test_a_count_that_is_discounted_may_guard_a_division():
    class Discounted(Shaped):
        def logits(self, state, task, t):
            return safely(*state, state[1] > 0)

        def init(self, task):
            return jnp.zeros(2), jnp.zeros(2)

        def update(self, state, task, choice, outcome):
            pairs = zip(state, (outcome.reward, 1), strict=True)
            return tuple((self.shape(x, self.w) * x).at[choice.action].add(y) for x, y in pairs)

    assert not jumps(Discounted(shape=lambda x, w: jax.nn.sigmoid(w)))
    assert jumps(Discounted(shape=lambda x, w: jax.nn.relu(w))) == {"policy.w"}


@pytest.mark.parametrize(
    ("prepare", "expected"), [(jnp.exp, False), (jnp.round, True), (lax.stop_gradient, True)]
)
def test_what_is_precomputed_is_followed(prepare, expected):
    class Prepared(Shaped):
        def precompute_by_action(self, task):
            return prepare(self.w * jnp.arange(2.0))

        def logits(self, state, task, t):
            return self.w * state.mean + task.precomputed

    assert ("policy.w" in jumps(Prepared())) == expected


def test_the_gradient_is_of_the_value_whatever_the_code_says_that_it_is():
    class Fixed(Shaped):
        def init(self, task):
            return lax.stop_gradient(self.w)

        def update(self, state, task, choice, outcome):
            return state

        def logits(self, state, task, t):
            lean = state + jax.jit(lax.stop_gradient)(self.w) + reversed_gradient(self.w)
            return jax.nn.softplus(jnp.array([0.0, 1.0]) * lean)

    def regret(w):
        return jaxcb.expected_regret(Fixed(w), ENV, horizon=4, runs=2, key=0)

    def exact(w):
        return 4 * 0.2 * (1 + np.exp(3 * w)) / (3 + np.exp(3 * w))

    slope = jax.jit(jax.grad(regret))(0.0)
    assert slope == pytest.approx((exact(1e-5) - exact(-1e-5)) / 2e-5, rel=1e-4)


@pytest.mark.slow
def test_training_takes_differences_across_a_jump():
    policy = Shaped(shape=JUMPS["no gap"])
    assert jaxcb.training.train(policy, ENV, horizon=500, steps=1, runs=8).method == "differences"
