"""`scan` is the fallback, so it must outlive what the fast paths rest on."""

import os
import subprocess
import sys

import jax
import pytest

import jaxcb

SCRIPT = """
import sys, warnings
import jax

for name in ("xla_metadata", "buffer_callback", "serialize_executable"):
    sys.modules[f"jax.experimental.{name}"] = None
import jaxcb
from jaxcb._backends.base import Backend

Backend.host_options = {f"{name}_renamed": each for name, each in Backend.host_options.items()}
env = jaxcb.make_environment("paper-worst-case", actions=4)
warnings.simplefilter("error")
print(jaxcb.simulate("ucb", env, horizon=200, runs=2, backend="scan").regret[0])
print(jaxcb.rollout("ucb", env, horizon=200, backend="scan").regret)
with warnings.catch_warnings(record=True, action="always") as caught:
    result = jaxcb.simulate("ucb", env, horizon=200, runs=2)
assert result.backend == "scan"
assert [each.category for each in caught] == [jaxcb.BackendWarning]
print(result.regret[0])
"""


def test_experimental_modules_and_options_may_be_renamed():
    variables = os.environ | {"JAX_PLATFORMS": "cpu"}
    command = [sys.executable, "-c", SCRIPT]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    env = jaxcb.make_environment("paper-worst-case", actions=4)
    right = jaxcb.simulate("ucb", env, horizon=200, runs=2, devices=jax.devices("cpu")).regret[0]
    assert list(map(float, done.stdout.split())) == pytest.approx([right] * 3)
