"""A policy's kernel, and what NVRTC makes of it. None of this needs a card."""

import contextlib
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from jaxcb._backends.cuda.kernel import write_kernel
from jaxcb._engine import RunSpec, block, make_plan


class Listing(NamedTuple):
    """`in_round` counts the instructions in the round's loop, whether or not a round takes them."""

    in_round: int
    registers: int
    local_accesses: int


def kernel_writer(policy, env, runs=256, trajectories=False, **options):
    """A function that writes the kernel of such a simulation. The round is traced beforehand."""
    played = {
        "trajectories": trajectories,
        "runs": runs,
        "block_size": runs,
        "devices": jax.devices("cpu")[:1],
    }
    spec = RunSpec(**{"horizon": 5000, "ties": "first"} | options)
    plan = make_plan(policy, env, spec, backend="cuda-emulated", **played)

    def start(problem):
        one = jax.tree.map(lambda leaf: leaf[0], problem)
        draws = block.draw(plan.backend, plan.problem.ordered, one.seed, one.instance, one.run)
        given = [*jax.tree.leaves(one), *draws]
        return block.start(plan.backend, plan.traced, given, jax.numpy.int32(0))

    fixed, state = jax.eval_shape(start, plan.problem_in(plan.layout.lanes(0)))

    def write():
        kernels = []
        jax.eval_shape(
            lambda *arrays: kernels.append(write_kernel(plan.traced.loop, *arrays)),
            *(fixed, state, np.int32(0), np.zeros(2, np.int32)),
        )
        return kernels[0]

    return write


def nvdisasm():
    """The one from a wheel, which is as new as NVRTC, or else the one on PATH."""
    with contextlib.suppress(ImportError):
        from cuda.pathfinder import find_nvidia_binary_utility

        if found := find_nvidia_binary_utility("nvdisasm"):
            return found
    if found := shutil.which("nvdisasm"):
        return found
    raise FileNotFoundError("nvdisasm is not on PATH: pip install nvidia-cuda-nvdisasm")


def disassembled(cubin):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "kernel.cubin").write_bytes(cubin)
        command = [nvdisasm(), "--print-code", str(path)]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def listing(cubin, depth=3):
    """The round is the longest loop at its `depth`. Outside a generated one are runs and stops."""
    instructions, labels, loops = [], {}, {}
    for line in disassembled(cubin).splitlines():
        if label := re.match(r"(\.L_x_\d+):", line):
            labels[label[1]] = len(instructions)
        elif instruction := re.match(r"\s+/\*[0-9a-f]+\*/\s+(.*);", line):
            instructions.append(instruction[1])
            target = re.search(r"\bBRA\b.*(\.L_x_\d+)", instruction[1])
            if target and target[1] in labels:
                loops[labels[target[1]]] = len(instructions)
    start, end = 0, len(instructions)
    for _ in range(depth):
        inner = [loop for loop in loops.items() if start < loop[0] and loop[1] <= end]
        start, end = max(inner, key=lambda loop: loop[1] - loop[0])
    text = "\n".join(instructions)
    return Listing(
        in_round=end - start,
        registers=1 + max(map(int, re.findall(r"\bR(\d+)", text))),
        local_accesses=len(re.findall(r"\b(?:LDL|STL)\b", text)),
    )
