"""The statements of random policies. Each is a function of a `Scope`."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import jaxcb

# The place of the run's own random numbers among a scope's values.
DRAWS = 4


def kind(dtype):
    return "f" if jnp.issubdtype(jnp.dtype(dtype), jnp.floating) else jnp.dtype(dtype).kind


def small(value):
    """Numbers below 8 in size, whose sums and products are exact in every type."""
    if kind(value.dtype) == "f":
        return jnp.where(jnp.isinf(value), value, jnp.trunc(jnp.clip(value, -7, 7)))
    return small(value.real) if kind(value.dtype) == "c" else value


def number(s, shape=None, dtype=None):
    """Finite, and small also if it was a large integer."""
    return (s.array(shape, "int32") % 7 - 3).astype(dtype or s.dtype("iuf"))


def arithmetic(s):
    x = number(s, dtype=s.dtype("iufc"))
    y = number(s, s.one_of(x.shape, (), x.shape[-1:]), x.dtype)
    return s.one_of(jnp.add, jnp.subtract, jnp.multiply, lambda x, y: x**2 - y)(x, y)


def comparison(s):
    x = s.array()
    operation = s.one_of(jnp.maximum, jnp.minimum, jnp.less, jnp.not_equal, jnp.greater_equal)
    return operation(x, s.array(s.one_of(x.shape, ()), x.dtype))


def integers(s):
    x = s.array(dtype=s.dtype("iu"))
    # A product or a left shift that wraps would be refused.
    product, left = lambda x, y: lax.mul(x & 7, y & 15), lambda x, y: lax.shift_left(x & 7, y & 3)
    shifts = left, lax.shift_right_logical, lax.shift_right_arithmetic
    operation = s.one_of(
        jnp.floor_divide, jnp.remainder, lax.div, product, lax.bitwise_xor, *shifts
    )
    return operation(x, number(s, x.shape, x.dtype))


def whole_division(s):
    """41 * (1 / 41) is below 1, so this shows which division is done."""
    x = (41 * number(s, dtype="int32")).astype(jnp.float32)
    # With the run's draws in it, XLA cannot make this a constant or a broadcast.
    scalar = jnp.maximum(41, number(s, (3,), "float32").max() + s.values[DRAWS].max())
    return jnp.floor(x / s.one_of(41.0, scalar))


def specials(s):
    x = s.array(dtype=s.dtype("f"))
    return jnp.where(s.flag(s.one_of(x.shape, ())), s.one_of(jnp.nan, jnp.inf, -jnp.inf), x)


def reduction(s):
    x = s.array(s.shape(1))
    axis = s.one_of(None, *range(x.ndim))
    return s.one_of(jnp.max, jnp.min, jnp.argmax, jnp.argmin, jnp.any, jnp.all)(x, axis)


def total(s):
    x = number(s, s.shape(1))
    axis = s.one_of(*range(x.ndim))
    running = s.one_of(lax.cumsum, lax.cummax, lax.cummin)
    if s.one_of(True, False):
        return running(x, axis, reverse=s.one_of(True, False))
    return s.one_of(jnp.sum, lambda x, axis: jnp.prod(jnp.sign(x), axis))(x, s.one_of(None, axis))


def product(s):
    x = number(s, s.shape(1), s.dtype("iufc"))
    y = number(s, (x.shape[-1], *s.one_of((), (2,))), x.dtype)
    # In half precision the terms overflow, where their sum may not.
    return (x * 128) @ (y * 128) if kind(x.dtype) == "f" else x @ y


def reshaping(s):
    x = s.array(s.shape(1))
    return s.one_of(
        lambda: x.T[::-1],
        lambda: x[..., ::2],
        lambda: jnp.concatenate([x[:0], x, s.array(x.shape, x.dtype)]),
        lambda: jnp.stack([x, s.array(x.shape, x.dtype)], -1),
        lambda: jnp.pad(x, 1, constant_values=s.array((), x.dtype)),
        lambda: jnp.array_split(x, 2)[0],
    )()


def read(s):
    x = s.array(s.shape(1))
    window = [s.one_of(1, size, (size + 1) // 2) for size in x.shape]
    place = s.place((x.ndim,))
    return s.one_of(
        lambda: x[place[0]],
        lambda: x[..., place[0]],
        lambda: x[tuple(place)],
        lambda: x[s.place((3,))],
        lambda: x.at[place[0]].get(mode="fill", fill_value=1),
        lambda: lax.dynamic_slice(x, list(place), window),
    )()


def write(s):
    x, place = number(s, s.shape(1)), s.place((3,))
    if s.one_of(True, False, False):
        window = tuple(s.one_of(1, size, (size + 1) // 2) for size in x.shape)
        return lax.dynamic_update_slice(x, number(s, window, x.dtype), list(place[: x.ndim]))
    index = tuple(place[: s.one_of(1, x.ndim)])
    change = getattr(x.at[index], s.one_of("set", "add", "mul", "min", "max"))
    return change(number(s, x.shape[len(index) :], x.dtype), mode=s.one_of(None, "clip", "drop"))


def building_blocks(s):
    task = jaxcb.Task(marginals=np.ones((s.one_of(3, 40), 1), np.float32), horizon=9)
    tally, action = jaxcb.Tally.by_action(task), s.array((), "int32") % task.actions
    tally = tally.add(action, jaxcb.Outcome(0, number(s, (), "float32")))
    return tally.total + jaxcb.best_action(s.array(dtype=s.dtype("iuf")))


def draw(s):
    key = jax.random.fold_in(jax.random.key(1), s.array((), "uint32"))
    key, shape = s.one_of(key, jax.random.split(key)[1]), s.shape()
    return s.one_of(
        lambda: jax.random.bits(key, shape, s.dtype("u")),
        lambda: jax.random.randint(key, shape, -2, s.array((), "int32")),
        lambda: jax.random.bernoulli(key, 0.25, shape),
        lambda: jnp.floor(8 * jax.random.uniform(key, shape, s.dtype("f"))),
    )()


def _like(x):
    return lambda s, *_: s.array(x.shape, x.dtype)


def branch(s):
    x = s.array()
    if s.one_of(True, False):
        return lax.cond(s.flag(), s.body(_like(x)), lambda x: x, x)
    return lax.switch(s.place().astype(int), [lambda x: x, s.body(_like(x)), s.body(_like(x))], x)


def loop(s):
    x, times = s.array(), s.one_of(0, 3, s.array((), "int32") % 4)
    return lax.fori_loop(0, times, s.body(_like(x)), x)


def guarded_loop(s):
    """From zero it would never end."""
    x, start = s.array(), s.array((), "int32") % 3
    step = s.body(lambda s, carry: (2 * carry[0], s.array(x.shape, x.dtype)))

    def doubling(x):
        return lax.while_loop(lambda carry: carry[0] < 4, step, (start, x))[1]

    if s.one_of(True, False):
        return lax.cond(start > 0, doubling, lambda x: x, x)
    return lax.while_loop(lambda c: c[0] > 0, lambda c: (c[0] - 1, doubling(c[1])), (start, x))[1]


def scan(s):
    x, rows = s.array(), s.array((3, *s.one_of((), (2,))))
    step = s.body(lambda s, *_: (s.array(x.shape, x.dtype), s.array()))
    return s.one_of(*lax.scan(step, x, rows, reverse=s.one_of(True, False)))


def mapped(s):
    body = s.for_vmap().body(lambda s, _: s.values[-1])
    return jax.vmap(body)(s.array(s.one_of((3,), (2, 3))))


def wrapped(s):
    wrap = s.one_of(jax.jit, jax.checkpoint, lambda f: lambda x: lax.map(f, x[None])[0])
    return wrap(s.body(lambda s, _: s.values[-1]))(s.array())


def ordering(s):
    x = s.array(s.shape(1), s.dtype("iuf"))
    return s.one_of(jnp.sort, jnp.argsort, lambda x: lax.top_k(jnp.nan_to_num(x), 1)[1])(x)


def scatter(s):
    x = number(s, s.shape(1))
    change = getattr(x.at[s.place((3,))], s.one_of("add", "max"))
    return change(number(s, (3, *x.shape[1:]), x.dtype), mode=s.one_of(None, "clip"))


def _real(s, shape=None):
    """Between 0.4 and 2.3, with all its digits."""
    return number(s, shape, s.dtype("f")) * 0.31 + 1.37


def quotient(s, weight):
    x = _real(s)
    shared = (weight * jnp.linspace(1, 2, x.size).reshape(x.shape)).astype(x.dtype)
    divisor = s.one_of(shared, weight.astype(x.dtype), 3.3, _real(s, ()).astype(x.dtype))
    return x / divisor + x * x


def constants(s, weight):
    x = _real(s)
    first, second = np.linspace(0.1, 0.7, 2 * x.size).astype(x.dtype).reshape(2, *x.shape)
    return s.one_of(lambda: x + first + second, lambda: x * first * second, lambda: x + 0.1 + 0.7)()


def function(s, weight):
    x = _real(s)
    functions = jnp.exp, jnp.log1p, jnp.tanh, lax.rsqrt, jax.nn.sigmoid, jnp.exp2, lax.erf, jnp.sin
    return s.one_of(*functions, lambda x: x**x, lambda x: x**-2)(x) * x + x


def long_sum(s, weight):
    x = _real(s, s.one_of((7,), (40,), (3, 40)))
    return s.one_of(jnp.sum, jnp.cumsum, jnp.var, jax.nn.softmax, lambda x: x @ x.T)(x * x)


def iteration(s, weight):
    x = _real(s, s.one_of((7,), (40,)))

    def step(k, w):
        return w / (w * w).sum() + w * x[k] / 4

    return lax.fori_loop(0, s.one_of(3, s.array((), "int32") % 3), step, x)


def continuous_draw(s, weight):
    key = jax.random.fold_in(jax.random.key(2), s.array((), "uint32"))
    return (
        s.one_of(jax.random.normal, jax.random.gumbel, jax.random.exponential)(key, (7,)) * weight
    )


NESTING = [branch, loop, guarded_loop, scan, mapped, wrapped]
# fmt: off
IN_A_KERNEL = [
    arithmetic, comparison, integers, whole_division, specials, reduction, total, product,
    reshaping, read, read, write, write, building_blocks, draw, *NESTING,
]
# fmt: on
OUTSIDE_A_KERNEL = [ordering, scatter]
ROUNDING = [quotient, constants, function, long_sum, iteration, continuous_draw]
