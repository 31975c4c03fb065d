"""A sweep knows users' code by what it computes."""

import dataclasses
import types

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest

import jaxcb
from jaxcb import sweeps
from jaxcb.sweeps import _identity
from jaxcb.sweeps._batches import Batcher
from jaxcb.sweeps._grid import make_grid
from jaxcb.sweeps._spec import read_spec

from .support import ENVIRONMENT, files_in, play, spec

SCRIPT = """
import jaxcb
{definition}

class Mine(jaxcb.IndexPolicy):
    bonus: float = {default}

    def init(self, task):
        return jaxcb.Tally.by_action(task)

    def index(self, state, task, t, key):
        return state.mean + self.bonus * width() * state.inverse_root
"""


def cell_id(policy, env=ENVIRONMENT):
    grid = make_grid(read_spec(spec(policies=[policy], environments=[env])))
    _identity.identify(grid, Batcher(grid, None, "auto"))
    return grid.cells[0].id


def from_script(definition="width = lambda: 1", default=1.0):
    names = {"__name__": __name__, "pd": pd, "dataclasses": dataclasses, "types": types}
    exec(SCRIPT.format(definition=definition, default=default), names)
    return names["Mine"]()


@pytest.mark.parametrize(
    "definition",
    [
        "X, RUNS = {x}, {runs}; width = lambda: X",
        "A = types.SimpleNamespace(runs={runs}, x={x}); width = lambda: A.x",
        "A = dataclasses.make_dataclass('A', 'xr', slots=True)({x}, {runs}); width = lambda: A.x",
        "class Kind: x = {x}\nA = Kind(); width = lambda: A.x  # {runs}",
        "A = pd.Series(dict(x={x}, runs={runs})); width = lambda: A['x']",
    ],
)
def test_a_value_counts_however_it_is_held_and_only_if_it_is_read(definition):
    first, more_runs, wider = (
        cell_id(from_script(definition.format(x=x, runs=runs)))
        for x, runs in [(1, 10), (1, 20), (2, 10)]
    )
    assert first == more_runs != wider


def test_a_default_counts_although_no_name_shows_it():
    assert cell_id(from_script(default=1.0)) != cell_id(from_script(default=2.0))


class Holding(jaxcb.policies.UCB):
    weights: object = None
    schedule: object = jaxcb.field(default=abs, static=True)

    def index(self, state, task, t, key):
        return state.mean + self.schedule(t * 1.0) * state.inverse_root


class Link:
    def __init__(self, slope):
        self.slope = slope

    def __call__(self, x):
        return jax.nn.sigmoid(self.slope * x)


@pytest.mark.parametrize(
    "make",
    [
        lambda n: Holding(weights={"layer": np.eye(100) * (np.arange(100) != 50 + n)}),
        lambda n: Holding(schedule=Link(n)),
        lambda n: Holding(schedule=optax.linear_schedule(n, 0, 10)),
    ],
)
def test_what_a_field_holds_counts(make):
    assert cell_id(make(1)) == cell_id(make(1)) != cell_id(make(2))


class Dose(jaxcb.Environment):
    """Its means are worked out before the trace, and its steps in it."""

    marginals: jax.Array
    claimed: object = jaxcb.field(static=True)
    paid: object = jaxcb.field(static=True)

    def action_means(self):
        return self.claimed(jnp.array([-1.0, 1.0]))

    def noise(self, key):
        return jax.random.uniform(key)

    def step(self, state, action, noise):
        return state, jaxcb.Outcome(0, (noise < self.paid(2.0 * action - 1)) * 1.0)


def test_so_does_all_that_an_environment_works_out(monkeypatch):
    def of(claimed, paid):
        return cell_id("ucb", Dose(np.ones((2, 1)), Link(claimed), Link(paid)))

    ids = [of(1, 1), of(1, 1), of(2, 1), of(1, 2)]
    monkeypatch.setattr(Dose, "reward_range", (0.0, 2.0), raising=False)
    assert ids[0] == ids[1]
    assert len({*ids, of(1, 1)}) == 4


def assert_refused(given, out, message):
    before = files_in(out)
    with pytest.raises(jaxcb.InputError, match=message):
        sweeps.run(given, out)
    assert files_in(out) == before


def of_width(width, **changes):
    return spec(policies=[from_script(f"width = lambda: {width}")], **{"runs": 8} | changes)


def test_a_changed_global_is_refused_and_a_longer_axis_is_not(tmp_path):
    play(of_width(1), tmp_path)
    assert_refused(of_width(2), tmp_path, "policy .*Mine or of .* a global, .* has changed")
    grown = spec(runs=8, policies=[{"name": from_script(), "bonus": [2.0, 1.0]}])
    assert sweeps.dry_run(grown, tmp_path).rounds_left == 8 * 60
