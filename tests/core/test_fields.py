"""Fields that are pytrees, fields that `__post_init__` transforms, and indexing a batch."""

import copy
import pickle
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcb
from jaxcb import sweeps
from jaxcb.environments._random import random_non_benign

ENV = jaxcb.TabularEnvironment([[1.0], [1.0], [1.0]], [[0.2], [0.5], [0.9]])


class Favourite(jaxcb.IndexPolicy):
    """Always plays the action that its network scores highest."""

    network: Any

    def init(self, task):
        return ()

    def index(self, state, task, t, key):
        if isinstance(self.network, dict):
            return self.network["scores"].sum(0) + self.network["shift"]
        return self.network(jnp.ones(2))


def favourite(action):
    return Favourite({"scores": np.tile(np.eye(3)[action], (3, 1)), "shift": 0.5})


def test_a_stack_of_pytree_fields_plays_each_member():
    members = [favourite(action) for action in (2, 0, 1)]
    stack = jaxcb.stack(members)
    result = jaxcb.simulate(stack, ENV, horizon=10)
    np.testing.assert_allclose(result.mean, [0, 7, 4], rtol=1e-6)
    assert result.policies.tolist() == list(map(jaxcb.policy_name, members))
    assert len(set(result.policies)) == 3 and max(map(len, result.policies)) < 70
    chosen = jax.vmap(lambda one: one.index((), None, 0, None).argmax())(stack)
    assert chosen.tolist() == [2, 0, 1]
    for same in (pickle.loads(pickle.dumps(stack)), stack.replace(), jaxcb.stack(members[:1] * 3)):
        assert jaxcb.simulate(same, ENV, horizon=10).mean.shape == (3,)
    with pytest.raises(jaxcb.InputError, match="one policy"):
        jaxcb.rollout(stack, ENV, horizon=10)


def test_an_equinox_module_is_a_field():
    members = [Favourite(eqx.nn.MLP(2, 3, 4, 1, key=jax.random.key(seed))) for seed in (0, 3)]
    best = [int(each.network(jnp.ones(2)).argmax()) for each in members]
    result = jaxcb.simulate(members, ENV, horizon=10)
    assert result.action_counts[:, 0].argmax(-1).tolist() == best and len(set(best)) == 2
    assert max(map(len, result.policies)) < 70
    gradient = jax.grad(lambda one: one.network(jnp.ones(2)).sum())(members[0])
    assert gradient.network.layers[1].bias.tolist() == [1, 1, 1]
    assert gradient.network.activation is members[0].network.activation

    class Mistaken(Favourite):
        network: Callable

    with pytest.raises(jaxcb.InputError, match="annotate it as MLP"):
        jaxcb.simulate(Mistaken(members[0].network), ENV, horizon=10)


def test_a_long_array_is_short_in_tables_and_whole_in_its_name():
    policy = jaxcb.make_policy("tests.users:Scores", scores=np.arange(12.0))
    assert jaxcb.make_policy(jaxcb.policy_name(policy)).scores.tolist() == list(range(12))
    env = jaxcb.make_environment("random-benign", actions=12)
    assert "scores=<12#" in jaxcb.simulate(policy, env, horizon=1).policies.item()


class PerCent(jaxcb.IndexPolicy):
    width: float = 100.0
    shift: float = 0.0

    def __post_init__(self):
        object.__setattr__(self, "width", self.width / 100)

    def init(self, task):
        return jaxcb.Tally.by_action(task)

    def index(self, state, task, t, key):
        return state.mean + self.width * state.inverse_root + self.shift

    def diagnostics(self, state, task):
        return {"width": jnp.asarray(self.width)}


class InPerCent(jaxcb.TabularEnvironment):
    def __post_init__(self):
        object.__setattr__(self, "means", np.asarray(self.means) / 100)
        super().__post_init__()


@pytest.mark.parametrize(
    "copied",
    [
        lambda policy: policy,
        copy.deepcopy,
        lambda policy: pickle.loads(pickle.dumps(policy)),
        lambda policy: jax.tree.map(lambda leaf: leaf, policy),
    ],
)
def test_a_copy_transforms_a_field_once(copied):
    policy = copied(PerCent(200.0))
    assert policy.replace().width == policy.replace(shift=1).replace(shift=2).width == 2
    assert policy.replace(width=300).replace(shift=1).width == 3
    assert PerCent().replace(shift=1).width == 1


def test_a_traced_copy_keeps_a_transformed_field_and_renews_a_derived_one():
    class Derived(PerCent):
        double: float = 0.0

        def __post_init__(self):
            super().__post_init__()
            object.__setattr__(self, "double", 2 * self.shift)

    moved = jax.jit(lambda policy, shift: policy.replace(shift=shift))(Derived(200.0), 3.0)
    assert (moved.width, moved.double) == (2, 6)


def test_the_library_transforms_a_field_once(tmp_path):
    live = jaxcb.LivePolicy.for_environment(PerCent(200.0), ENV, horizon=10)
    live.save(tmp_path / "live.json")
    restored = jaxcb.LivePolicy.load(tmp_path / "live.json", policy=PerCent(200.0))
    assert live.diagnostics() == restored.diagnostics() == {"width": 2}

    env = InPerCent([[1.0], [1.0]], [[20], [50]])
    assert env.replace(action_labels=["a", "b"]).means.tolist() == [[0.2], [0.5]]

    policies = [{"name": PerCent(200.0), "shift": [0.5, 1.0]}]
    spec = {"runs": 1, "horizons": [2], "environments": [ENV], "policies": policies}
    names = sweeps.run(spec, tmp_path / "sweep").summary()["policy"]
    assert all("width=2," in name for name in names) and len(names) == 2


def test_a_batch_is_indexed_as_its_instances_axes_are():
    flat = random_non_benign(actions=3, instances=6, rewards="beta")
    batch = jax.tree.map(lambda x: x.reshape(2, 3, 3, 2) if np.ndim(x) else x, flat)
    for index in (1, -1, (1, 2), np.s_[:, 1:], np.s_[..., 0], [1, 1, 0], jnp.array([1])):
        numbers = np.arange(6).reshape(2, 3)[index]
        np.testing.assert_array_equal(batch[index].means, flat.means[numbers])
    assert [each.means.shape for each in flat] == [(3, 2)] * 6
    take = jax.jit(lambda index: batch[index].marginals)
    np.testing.assert_allclose(take((1, jnp.array([2, 0]))), flat.marginals[[5, 3]], rtol=1e-6)
    assert np.isnan(take(2)).all()
    with pytest.raises(IndexError):
        flat[6]
    with pytest.raises(jaxcb.InputError, match="only a batch"):
        flat[0][0]


def test_the_random_families_take_a_traced_key():
    def draw(key):
        env = random_non_benign(actions=4, contexts=3, benign_gap=0.25, seed=key)
        return env, jaxcb.perturb_marginals(env.marginals, 0.2, seed=key)

    keys = jax.random.split(jax.random.key(0), 2000)
    envs, told = jax.jit(jax.vmap(draw))(keys)
    np.testing.assert_allclose(jaxcb.benign_gap(envs), 0.25, atol=1e-6)
    np.testing.assert_allclose(abs(told - envs.marginals).sum(-1), 0.2, atol=1e-5)
    # A coordinate of a uniform point of the simplex is Beta(1, 2).
    assert np.var(envs.marginals) == pytest.approx(1 / 18, rel=0.03)
    for key in (keys[7], jax.random.key_data(keys[7])):
        env, moved = draw(key)
        np.testing.assert_allclose(env.means, envs.means[7], atol=1e-6)
        np.testing.assert_allclose(moved, told[7], atol=1e-6)
    with pytest.raises(jaxcb.InputError, match=r"jax\.random\.key\(seed\)"):
        jax.jit(draw)(3)
