import itertools

import jax
import numpy as np
import pytest

from jaxcb._engine import layout


@pytest.mark.parametrize(("cores", "devices"), [(1, 1), (2, 1), (16, 1), (6, 3)])
def test_every_run_is_in_exactly_one_lane(monkeypatch, cores, devices):
    monkeypatch.setattr(layout, "cores", lambda: cores)
    for groups, runs, width in itertools.product([1, 7], [1, 60, 300, 9000], [8, 64]):
        cut = layout.Layout.of(groups, runs, width, 1000, jax.devices("cpu")[:1] * devices)
        waves = [cut.lanes(wave) for wave in range(cut.waves)]
        rows = np.concatenate([(each.groups * runs + each.runs)[each.is_real] for each in waves])
        np.testing.assert_array_equal(np.sort(rows), np.arange(groups * runs))
        assert all((each.is_real[:, 0] == each.is_real.any(axis=1)).all() for each in waves)
