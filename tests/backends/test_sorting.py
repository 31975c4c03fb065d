import jax
import numpy as np

from jaxcb._backends.cpu.kernel import Target
from jaxcb._backends.cpu.sorting import sort


def test_a_sort_by_counting_is_stable_in_every_lane(on_the_cpu):
    keys = np.random.default_rng(0).integers(-20, 20, (60, 8), dtype=np.int32)
    places = np.arange(60, dtype=np.int32)[:, None]
    found = jax.jit(lambda *pair: sort(Target(False, -0.0), (60,), {"num_keys": 1}, *pair))(
        keys, places
    )
    np.testing.assert_array_equal(found, [np.sort(keys, 0), np.argsort(keys, 0, kind="stable")])
