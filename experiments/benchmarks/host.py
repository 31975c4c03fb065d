"""The host's own work in `simulate` on a card, which must keep up with the kernel."""

import dataclasses
import time
from functools import partial

import jax
import jax.numpy as jnp

import jaxcb
from jaxcb._engine import RunSpec, candidates, execute, make_plan

from .timing import REPEATS, section

RUNS, HORIZON = 10**6, 100


def host_seconds(curve_points):
    """The best time of `simulate` for a million runs of UCB, less that of its compiled calls.

    The kernel is left out. A further call would add under a millisecond.
    """
    (real,), on_device, buffers = candidates("cuda-emulated"), [], []

    class Timed(type(real)):
        needs_trial = False

        def advance(self, loop, fixed, state, t, stops):
            return state, [jnp.zeros((len(stops), state[0].shape[-1]))]

        def compiled(self, function, **options):
            call = super().compiled(function, **options)

            def timed(*arguments):
                began = time.perf_counter()
                results = jax.block_until_ready(call(*arguments))
                # Freeing them is the card's work too. The host still holds the first and the last.
                buffers.append(results)
                del buffers[3:-2]
                on_device.append(time.perf_counter() - began)
                return results

            timed.executable, timed.eval_shape = call.executable, call.eval_shape
            return timed

    env, backends = jaxcb.make_environment("paper-worst-case"), (Timed(real.devices[:1]),)
    # One block, as on a large card, so that no thread's work hides behind another's calls.
    options = {"runs": RUNS, "curve_points": curve_points, "block_size": 2**20}

    def once():
        on_device.clear()
        buffers.clear()
        began = time.perf_counter()
        plan = make_plan(
            "ucb", env, RunSpec(HORIZON), backend=real.name, devices=real.devices[:1], **options
        )
        execute(dataclasses.replace(plan, backends=backends))
        return time.perf_counter() - began - sum(on_device)

    once()
    return min(once() for _ in range(REPEATS))


@section("Seconds", cores=2)
def host():
    """What the host does for a million runs on a card, with the device's time taken out."""
    for points in (1, 100):
        yield f"{points}-points", partial(lambda n: [f"{host_seconds(n):.2f}"], points)
