"""The runs-last batching, against calling the function once per run."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxcb
from jaxcb._backends.cpu.kernel import Target, as_one_kernel, opaque_zero
from jaxcb._backends.cpu.staging import stage

pytestmark = pytest.mark.usefixtures("on_the_cpu")

WIDTH = 8


def halve_until_small(shared, table, row, i):
    return lax.while_loop(lambda c: c[0] > 0.1, lambda c: (c[0] / 2, c[1] + 1), (row[0] ** 2, i))


def keyed(shared, table, row, i):
    first, second = jax.random.split(jax.random.fold_in(jax.random.key(1), i))
    return jax.random.uniform(first, (3,)), jax.random.categorical(second, row)


def best_action(index):
    return index.argmin()


FUNCTIONS = {
    "arithmetic": lambda s, x, r, i: (jnp.exp(x) * s - r[:, None] / 3, jnp.where(i > 2, x, s)),
    "reductions": lambda s, x, r, i: (x.sum(0), x.max(), r.min(), (x > 0).any(0), (x > -2).all()),
    "extremes": lambda s, x, r, i: (x.argmax(0), x.argmax(1), r.argmin(), (r > 0).argmax()),
    "products": lambda s, x, r, i: (r @ s, x.T @ x, jnp.einsum("az,az->a", x, s), x[0].prod()),
    "long products": lambda s, x, r, i: ((x * s).sum(), (x * r[:, None]).sum(0), (r * r[:1]).sum()),
    "reads": lambda s, x, r, i: (s[i], x[i], r[i], x[i, i % 3], x[:, i], s[i, i], x[1][i]),
    "writes": lambda s, x, r, i: (
        r.at[i].add(1),
        x.at[i, 1].set(7),
        x.at[i].mul(2),
        s.at[i].max(0),
    ),
    "applied": lambda s, x, r, i: r.at[i].apply(jnp.cos),
    "windows": lambda s, x, r, i: (
        lax.dynamic_slice(r, [i], [3]),
        lax.dynamic_update_slice(r, r[:1] * 2, [i]),
        lax.dynamic_update_slice(x, s[:2], [i, i]),
    ),
    "shapes": lambda s, x, r, i: (
        x.T.ravel()[::2],
        jnp.stack([x, s], 1),
        jnp.append(r, s[0])[::-1],
    ),
    "branches": lambda s, x, r, i: (
        lax.cond(i > 3, lambda: x + 1, lambda: s),
        lax.cond(i > 1000, lambda: x, lambda: s * 2),
        lax.switch(i % 3, [lambda: r, lambda: -r, lambda: s[:, 0]]),
        lax.cond(s[0, 0] > 0, lambda: r, lambda: r * 2),
    ),
    "loop": halve_until_small,
    "scan": lambda s, x, r, i: lax.scan(lambda c, row: (c + row, c.sum()), x[0], s),
    "keys": keyed,
    "sort": lambda s, x, r, i: (jnp.sort(r), r[jnp.argsort(r)], jnp.cumsum(r), jax.nn.relu(r)),
    "namesake": lambda s, x, r, i: jax.jit(best_action)(r),
}


def run_in_lanes(function, shared, arguments, fused):
    def whole(positive, shared, arguments):
        target = Target(fused, opaque_zero(positive))
        closed = jax.make_jaxpr(function)(shared, *(each[..., 0] for each in arguments))
        replay = stage(target, closed, [shared[..., None], *[None] * len(arguments)])
        inputs = [shared[..., None], *arguments]
        found = as_one_kernel(lambda: replay(inputs)) if fused else None
        return replay(inputs) if found is None else found

    return jax.jit(whole)(1, shared, arguments)


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_lane_equals_a_plain_call(name, fused):
    rng = np.random.default_rng(0)
    shared, table, row = (
        rng.normal(size=shape).astype(np.float32)
        for shape in [(37, 3), (37, 3, WIDTH), (37, WIDTH)]
    )
    places = np.int32([0, 1, 2, 5, 36, 37, -1, -50])
    found = run_in_lanes(FUNCTIONS[name], shared, (table, row, places), fused)
    plain = jax.jit(FUNCTIONS[name])
    for lane in range(WIDTH):
        expected = plain(shared, table[..., lane], row[..., lane], places[lane])
        for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
            assert ours.dtype == theirs.dtype
            ours = np.broadcast_to(ours, (*theirs.shape, WIDTH))[..., lane]
            np.testing.assert_allclose(ours, theirs, rtol=2e-5, atol=2e-5)


def test_a_wide_shared_table_is_mixed_to_the_same_bits_at_any_width():
    rng = np.random.default_rng(0)
    table = rng.dirichlet(np.ones(37), 150).astype(np.float32)
    values = rng.normal(size=(37, 16)).astype(np.float32)
    wide, *narrow = (
        run_in_lanes(jaxcb.mix, table, [values[:, :width]], True)[0] for width in (16, 8, 1)
    )
    np.testing.assert_allclose(wide, table.astype(float) @ values, atol=1e-5)
    for each in narrow:
        np.testing.assert_array_equal(each, wide[:, : each.shape[1]])


def test_a_large_table_is_projected_to_the_same_bits_at_any_width():
    def project(table, direction):
        rows = table * direction
        along = (rows * direction).sum(1)
        return rows - along[:, None] * direction, along

    rng = np.random.default_rng(0)
    table = rng.normal(size=(67, 70)).astype(np.float32)
    directions = rng.normal(size=(70, 16)).astype(np.float32)
    wide, *narrow = (
        run_in_lanes(project, table, [directions[:, :width]], True)[0] for width in (16, 8, 1)
    )
    for lane, direction in enumerate(directions.T.astype(float)):
        np.testing.assert_allclose(wide[..., lane], project(table, direction)[0], atol=1e-4)
    for each in narrow:
        np.testing.assert_array_equal(each, wide[..., : each.shape[-1]])


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize("actions", [5, 50, 600])
def test_the_best_action_handles_negatives_infinities_ties_and_nan(actions, fused):
    index = -1 - np.random.default_rng(0).random((actions, WIDTH), np.float32)
    index[:, 1] = -np.inf
    index[[2, -1], 2] = np.inf
    index[[3, -1], 3] = -0.0, 0.0
    index[-1, 4] = 5
    index[[0, 2, -1], [5, 6, 7]] = np.nan
    found, plain = run_in_lanes(
        lambda _, index: (jaxcb.best_action(index), jnp.argmax(index)), np.zeros(1), (index,), fused
    )
    assert found.tolist() == [index[:, 0].argmax(), 0, 2, 3, actions - 1, -1, -1, -1]
    assert plain.tolist() == index.argmax(axis=0).tolist()


@pytest.mark.parametrize("actions", [33, 128, 203])
def test_long_indices_and_flags_are_reduced_alike_whether_stored_or_not(actions):
    random = np.random.default_rng(actions)
    # Small whole numbers tie often, and their sums are exact.
    weights = random.integers(0, 3, (actions, 20)).astype(np.float32)
    values, own = (random.integers(0, 4, (n, WIDTH)).astype(np.float32) for n in (20, actions))
    own[random.integers(actions, size=4), range(4)] = 1000

    def reduced(weights, values, own):
        mixed = jaxcb.mix(weights, values)
        best = map(
            jaxcb.best_action, (own * 2 + 1, own.astype(int) % 4, jaxcb.mix(weights, values))
        )
        return *best, (own > mixed + 500).any(), (own < jaxcb.mix(weights, -values) + 500).all()

    def total(values):
        return values.max(0) + weights @ (values - values.max(0))

    exact = [index.argmax(0) for index in (own, own % 4, total(values))]
    exact += [(own > total(values) + 500).any(0), (own < total(-values) + 500).all(0)]
    np.testing.assert_array_equal(run_in_lanes(reduced, weights, (values, own), True), exact)
