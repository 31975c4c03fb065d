import jax
import jax.numpy as jnp
import pytest

from jaxcb._engine.threads import Threads


def test_a_task_has_the_settings_of_the_place_that_submitted_it():
    def precision():
        return jnp.zeros(1).dtype

    with Threads(1) as pool:
        with jax.enable_x64(True):
            wide = pool.submit(precision)
        narrow = pool.submit(precision)
    assert (wide.result(), narrow.result()) == (jnp.float64, jnp.float32)


def test_results_come_in_order_and_an_error_reaches_the_caller():
    with Threads(2) as pool:
        results = pool.in_order(lambda number: 6 // number, [3, 2, 1, 0])
        assert [next(results) for _ in range(3)] == [2, 3, 6]
        with pytest.raises(ZeroDivisionError):
            next(results)
