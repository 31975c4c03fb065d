"""Searching the weights of a linear model."""

import jax
import numpy as np
import pytest

import jaxcb
from jaxcb.adversary import Space, search
from jaxcb.environments import LinearSEM
from jaxcb.plots import plot_search

CHAIN = np.eye(3, k=-1)
ENV = LinearSEM(0.3 * CHAIN, [0.1, 0, 2], -0.3 * CHAIN, [-0.1, 0, 7], noise_std=0.7)
ARRAYS = ("weights", "bias", "intervened_weights", "intervened_bias")


def distance(env):
    return max(np.abs(getattr(env, name) - getattr(ENV, name)).max() for name in ARRAYS)


def test_members_keep_the_graph_and_fill_their_limits():
    near = Space(near=ENV, radius=0.25).sample(32)
    assert type(near) is LinearSEM and (near.parents == CHAIN).all()
    assert distance(near) == pytest.approx(0.25, abs=1e-3) and distance(near) < 0.25 + 1e-6
    # The reward cannot be acted on.
    assert (near.intervened_bias[:, -1] == 7).all()
    free = Space.from_linear_sem(ENV, weight_range=(1, 3)).sample(32)
    for entries in (free.bias, free.weights[:, CHAIN == 1], free.intervened_weights[:, 1, 0]):
        assert 1 <= entries.min() < 1.2 and 2.8 < entries.max() <= 3
    assert not free.weights[:, CHAIN == 0].any()


def test_limits_that_do_not_fit_are_refused():
    with pytest.raises(jaxcb.InputError, match="max_benign_gap limits a table"):
        Space(near=ENV, radius=1, max_benign_gap=0)
    with pytest.raises(jaxcb.InputError, match="one instance"):
        Space(near=jaxcb.stack([ENV, ENV]), radius=1)
    with pytest.raises(jaxcb.InputError, match=r"within radius of weight_range, but bias\[2\]"):
        Space.from_linear_sem(ENV, weight_range=(-1, 1), radius=0.5)


@pytest.mark.slow
def test_the_worst_weights_are_found_saved_and_drawn(tmp_path, cli):
    def build(size):
        return ENV.replace(bias=size * np.array([1, 0, 0]), weights=size * CHAIN)

    path, options = tmp_path / "worst.json", {"horizon": 20, "runs": 64, "iterations": 4}
    usual = jaxcb.simulate("linsem-ts", ENV, horizon=20, runs=64)
    for space in (Space.from_linear_sem(ENV), Space.from_function(build, low=0.0, high=1.0)):
        found = search("linsem-ts", space, checkpoint=path, **options)
        assert found.regret > 3 * usual.mean
        jax.tree.map(np.testing.assert_array_equal, jaxcb.load_environment(path), found.environment)
    titles = [ax.get_title() for ax in plot_search(found, compare=[]).axes]
    assert {"Weights", "Intervened weights"} <= set(titles)

    jaxcb.save_environment(ENV, path)
    flags = [word for name, value in options.items() for word in (f"--{name}", value)]
    flags += ["--near", path, "--radius", 0.2, "--out", tmp_path]
    code, _, errors = cli("search", "linsem-ts", *flags)
    assert code == 0, errors
    assert 0.1 < distance(jaxcb.load_environment(tmp_path / "environment.json")) <= 0.2 + 1e-12
