import jax
import jax.numpy as jnp

from jaxcb._engine.threads import Threads


def test_a_task_has_the_settings_of_the_place_that_submitted_it():
    def precision():
        return jnp.zeros(1).dtype

    with Threads(1) as pool:
        with jax.enable_x64(True):
            wide = pool.submit(precision)
        narrow = pool.submit(precision)
    assert (wide.result(), narrow.result()) == (jnp.float64, jnp.float32)
