import jax
import pytest


@pytest.fixture
def on_the_cpu():
    """Make the CPU the default device, as it is on a machine with no card."""
    with jax.default_device("cpu"):
        yield
