"""A saved policy is the same policy, wherever a name is taken."""

import dataclasses
import functools
import http
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxcb
from jaxcb import InputError, LivePolicy, load_policy, save_policy, sweeps
from jaxcb._live import storage
from jaxcb.policies._naming import built_in_policies, full_name

ENV = jaxcb.make_environment("random-non-benign", actions=3)
TRAINED = jaxcb.policies.Learned(np.random.default_rng(0).normal(size=20))
OWN_MODULE = """
import jaxcb

class PerCent(jaxcb.IndexPolicy):
    width: float = 100.0

    def __post_init__(self):
        object.__setattr__(self, "width", self.width / 100)

    def init(self, task):
        return jaxcb.Tally.by_action(task)

    def index(self, state, task, t, key):
        return state.mean + self.width * state.inverse_root
"""


class Layer(NamedTuple):
    weights: Any
    bias: Any


class Assorted(jaxcb.IndexPolicy):
    values: Any
    network: Any = dataclasses.field(
        default_factory=lambda: eqx.nn.MLP(1, 1, 2, 1, key=jax.random.key(0))
    )
    sizes: tuple[int, ...] = (2, 3)
    status: http.HTTPStatus = http.HTTPStatus.OK
    squash: Any = jaxcb.field(default=jnp.tanh, static=True)

    def init(self, task):
        return ()

    def index(self, state, task, t, key):
        return jnp.zeros(task.actions)


@pytest.mark.parametrize("name", [*built_in_policies(), "corral:bases=[ucb,ucb],eta=0.1", TRAINED])
def test_built_ins_come_back_exactly(name, tmp_path):
    save_policy(name, path := tmp_path / "a=1, b.json")
    expected = jaxcb.make_policy(name) if isinstance(name, str) else name
    assert full_name(jaxcb.make_policy(path)) == full_name(expected)
    assert full_name(jaxcb.make_policy(str(path))) == full_name(expected)


def test_a_file_of_version_1_opens():
    policy = load_policy(Path(__file__).with_name("version_1.json"))
    np.testing.assert_array_equal(policy.weights, np.arange(20) / 8)


@pytest.mark.slow
def test_every_kind_of_field_comes_back_exactly(tmp_path):
    values = {
        "layers": [Layer(jnp.full((2, 2), 1 / 3), np.float32([np.inf, -0.0]))],
        "rest": (1 / 3, -np.inf, None, True, np.arange(2), jax.random.key(4)),
    }
    policy = Assorted(
        values, eqx.nn.MLP(1, 1, 2, 1, key=jax.random.key(1)), (5,), http.HTTPStatus.GONE
    )
    save_policy(policy, tmp_path / "own.json")
    assert eqx.tree_equal(load_policy(tmp_path / "own.json"), policy, typematch=True)
    for other, message in [
        (policy.replace(squash=jnp.sin), "squash was 'tanh'"),
        (policy.replace(network=eqx.nn.MLP(1, 1, 3, 1, key=jax.random.key(1))), "was saved as"),
        (TRAINED, "and not learned"),
    ]:
        with pytest.raises(InputError, match=message):
            load_policy(tmp_path / "own.json", like=other)


def test_a_file_imports_nothing_and_a_class_that_is_named_is_not_transformed_again(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("per_cent.py").write_text(OWN_MODULE)
    save_policy("per_cent:PerCent:width=200", "own.json")
    del sys.modules["per_cent"]
    with pytest.raises(InputError, match=r"never trusted.*per_cent:PerCent:file="):
        jaxcb.make_policy("own.json")
    assert "per_cent" not in sys.modules
    assert jaxcb.make_policy("per_cent:PerCent:file=own.json").width == 2
    assert jaxcb.make_policy("own.json").width == 2
    assert jaxcb.make_policy("own.json:width=300").width == 3
    del sys.modules["per_cent"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "upgrade jaxcb"),
        ({"format": "jaxcb-environment"}, "not a jaxcb-policy file"),
        ({"class": "os:system"}, "never trusted"),
        ({"class": "lerned"}, "Did you mean 'learned'"),
        ({"fields": {"weight": [1]}}, "Did you mean 'weights'"),
        ({"fields": {"weights": [1, 2]}}, "20 numbers"),
        ({"fields": {"weights": {"array": ["object", [1], [0]]}}}, "numbers|damaged"),
        ({"fields": 3}, "damaged"),
    ],
)
def test_a_wrong_file_is_named(change, message, tmp_path):
    save_policy(TRAINED, path := tmp_path / "policy.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=rf"policy\.json.*({message})"):
        load_policy(path)


def test_a_live_policy_knows_other_weights_from_its_own(tmp_path):
    weights = np.zeros(2000)
    LivePolicy.for_environment(Assorted({"w": weights}), ENV, horizon=5).save(
        tmp_path / "live.json"
    )
    LivePolicy.load(tmp_path / "live.json", policy=Assorted({"w": jnp.asarray(weights)}))
    weights[1000] = 1
    with pytest.raises(InputError, match=r"policy\.values \(weights\)"):
        LivePolicy.load(tmp_path / "live.json", policy=Assorted({"w": weights}))


@pytest.mark.slow
def test_the_file_plays_the_same_runs_everywhere(tmp_path, cli):
    save_policy(TRAINED, path := tmp_path / "policy.json")
    jaxcb.save_environment(ENV, tmp_path / "env.json")
    expected = jaxcb.simulate(TRAINED, ENV, horizon=30, runs=8, trajectories=True)

    sizes = ["--horizon", 30, "--runs", 8, "--out", tmp_path]
    code, output, _ = cli("run", tmp_path / "env.json", "-p", path, *sizes)
    assert code == 0 and f"{expected.mean:.2f}" in output and expected.policies.item() in output

    for number, table in enumerate(
        ['file = "policy.json"', 'name = "policy.json"', 'name = "learned"\nfile = "policy.json"']
    ):
        spec = (
            f'runs = 8\nhorizons = [30]\n[[environments]]\nfile = "env.json"\n[[policies]]\n{table}'
        )
        (tmp_path / "spec.toml").write_text(spec)
        summary = sweeps.run(tmp_path / "spec.toml", tmp_path / f"sweep{number}").summary()
        assert summary["mean_regret"].item() == pytest.approx(expected.mean)
        assert summary["policy"].item() == expected.policies.item()

    space = jaxcb.adversary.Space(near=ENV, radius=0)
    found = jaxcb.adversary.search(str(path), space, horizon=30, iterations=1, runs=8)
    assert found.result.policies.item() == expected.policies.item()

    live = LivePolicy.for_environment(path, ENV, horizon=30)
    for t, (action, context, reward) in enumerate(
        zip(*(x[0] for x in expected.trajectories), strict=True)
    ):
        if t == 15:
            live.save(tmp_path / "live.json")
            live = LivePolicy.load(tmp_path / "live.json")
        ticket = live.select()
        assert ticket.action == str(action)
        live.observe(ticket, context, reward)


class Bonus(jaxcb.IndexPolicy):
    level: Callable = lambda t: 0.25
    parts: Any = None

    def init(self, task):
        return jaxcb.Tally.by_action(task)

    def index(self, state, task, t, key):
        return state.mean + self.level(t) * state.inverse_root


@dataclasses.dataclass(frozen=True)
class Scaled:
    factor: float

    def __call__(self, t):
        return self.factor * t


def defined(text, **variables):
    """As in a notebook's cell, of which there is no file."""
    return eval(text, {"jnp": jnp, "np": np, **variables})


def module(activation, seed):
    return eqx.nn.MLP(1, 1, 2, 1, activation, key=jax.random.key(seed))


FIELDS = {
    "constant": lambda n: {"level": defined(f"lambda t: {n}")},
    "operator": lambda n: {"level": defined(f"lambda t: t {'+-'[n]} 1")},
    "attribute": lambda n: {"level": defined(f"lambda t: jnp.{['exp', 'log'][n]}(t + 1)")},
    "closure": lambda n: {"level": lambda t: n},
    "default": lambda n: {"level": lambda t, n=n: n},
    "global": lambda n: {"level": defined("lambda t: table[0]", table=np.full(2, n))},
    "helper": lambda n: {"level": defined("lambda t: f(t)", f=defined(f"lambda t: {n}"))},
    "partial": lambda n: {"level": functools.partial(jnp.maximum, n)},
    "jitted": lambda n: {"level": jax.jit(lambda t: n)},
    "object": lambda n: {"level": Scaled(n)},
    "method": lambda n: {"level": Scaled(n).__call__},
    "schedule": lambda n: {"level": optax.constant_schedule(n)},
    "module": lambda n: {"parts": module(lambda x: n * x, 0)},
    "dict": lambda n: {"parts": {"weight": jnp.ones(2), "squash": lambda x: n * x}},
}


@pytest.mark.parametrize("name", FIELDS)
def test_a_policy_loads_only_with_the_function_that_it_was_saved_with(name, tmp_path):
    saved, same, other = (Bonus(**FIELDS[name](n)) for n in (1, 1, 0))
    save_policy(saved, path := tmp_path / "policy.json")
    assert load_policy(path, like=same).level is same.level
    for like in (other, None):
        with pytest.raises(InputError, match=r"(level|parts\S*) was"):
            load_policy(path, like=like)
    settings = json.loads(json.dumps(storage.settings_of(saved)))
    storage.check_settings(same, settings)
    with pytest.raises(InputError, match="saved with another function"):
        storage.check_settings(other, settings)


def test_a_function_is_known_wherever_it_is_written(tmp_path):
    level = defined("\n\nlambda t: jnp.log(t) if t else 2.0")
    save_policy(Bonus(level, module(jax.nn.relu, 0)), path := tmp_path / "policy.json")
    like = Bonus(defined("lambda t: jnp.log(t) if t else 2.0"), module(jax.nn.relu, 1))
    assert eqx.tree_equal(load_policy(path, like=like).parts, module(jax.nn.relu, 0))

    path.write_text(path.read_text().replace(sys.implementation.cache_tag, "another"))
    assert load_policy(path, like=like).level is like.level
    with pytest.raises(InputError, match="level was another"):
        load_policy(path, like=like.replace(level=lambda t: jnp.log(t) if t else 3.0))


def test_a_file_of_version_1_with_a_function_opens():
    policy = load_policy(Path(__file__).with_name("version_1_function.json"), like=Bonus)
    assert policy.level(0) == 0.25


def test_a_live_state_continues_only_with_its_own_function(tmp_path):
    LivePolicy.for_environment(Bonus(), ENV, horizon=5).save(path := tmp_path / "live.json")
    assert LivePolicy.load(path, policy=Bonus()).remaining == 5
    with pytest.raises(InputError, match=r"another function as policy\.level"):
        LivePolicy.load(path, policy=Bonus(lambda t: 100.0))
