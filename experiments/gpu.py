"""The CUDA kernel against its targets: run `python experiments/gpu.py` on a machine with a card.

jaxcb need not be installed. A section ends within its time limit, and says how to measure what it
left out. A failed test, a crash or a wrong regret is a miss, and the rest goes on.

`--rehearse` needs no card. It measures `code` and `host` in full, and goes through the other
sections at a small size on `cuda-emulated`, where their figures say nothing about a card.
"""

# ruff: noqa: E402
import argparse
import functools
import os
import shlex
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple
from unittest import mock

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

import jax
import jax.numpy as jnp
import numpy as np
from benchmarks.environments import environment_for
from machine_code import kernel_writer, listing
from supervisor import COMPILED, Row, fault, supervise

import jaxcb
from jaxcb._backends.cuda.nvrtc import compile_for
from jaxcb._backends.cuda.placement import THREADS
from jaxcb._backends.sharing import share_devices
from jaxcb._core.jobs import cores
from jaxcb._engine import RunSpec, candidates, make_plan
from jaxcb.policies._naming import built_in_policies

warnings.simplefilter("ignore", jaxcb.GuaranteeWarning)

ENV = jaxcb.make_environment("paper-worst-case")
PAPER = ("ucb", "c-ucb")
RUNS_THAT_FILL_A_CORE = 256
SECONDS_PER_SECTION = 540


class Scale(NamedTuple):
    """How much to measure.

    Attributes:
        sizes: The numbers of runs at which each policy is timed, for `short` rounds.
        effort: A search's, on a CPU.
        options: For each command.
        tests: Patterns in `tests/backends`, those that use the card first.
    """

    backend: str
    runs: int
    horizon: int
    short: int
    sizes: tuple[int, ...]
    policies: tuple[str, ...]
    effort: float
    options: dict[str, str]
    tests: tuple[str, ...]


ON_A_CARD = Scale(
    backend="cuda",
    runs=10**6,
    horizon=50_000,
    short=2000,
    sizes=(256, 2**17),
    policies=tuple(built_in_policies()),
    effort=1.0,
    options={"reproduce": "", "search": "c-ucb"},
    tests=("test_on_a_card.py", "cuda/test_*.py", "test_*.py"),
)
REHEARSAL = Scale(
    backend="cuda-emulated",
    runs=256,
    horizon=2000,
    short=100,
    sizes=(64,),
    policies=("ucb", "ts"),
    effort=0.032,
    options={"reproduce": "--runs 2", "search": "c-ucb --horizon 50 --actions 4 --runs 64"},
    tests=("test_on_a_card.py", "cuda/test_control.py"),
)


def by_hand_source(policy):
    defined = f"#define THREADS {THREADS}\n#define CAUSAL {int(policy == 'c-ucb')}\n"
    return defined + (HERE / "by_hand.cu").read_text()


def by_hand(policy, scale):
    """A function that gives the regret of each run of the kernel written by hand."""
    from jax.experimental.buffer_callback import buffer_callback

    (backend,), blocks = candidates(scale.backend), -(-scale.runs // THREADS)
    kernel = backend.kernel_from(by_hand_source(policy))
    play = buffer_callback(
        lambda context, regret, horizon: kernel.launch(context, blocks, [horizon, regret]),
        jax.ShapeDtypeStruct((blocks * THREADS,), np.float32),
    )
    horizon = jax.device_put(np.int32(scale.horizon), backend.devices[0])
    return functools.partial(jax.jit(play), horizon)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def plain(policy, runs, horizon):
    """As it is usually written in JAX: vmap of scan, with split, categorical and scatters."""
    marginals, means = jnp.asarray(ENV.marginals), jnp.asarray(ENV.means)
    values, is_causal = (marginals * means).sum(1), policy == "c-ucb"

    def one_run(key):
        def step(state, t):
            counts, sums, regret = state
            seen = jnp.maximum(counts, 1)
            bounds = sums / seen + jnp.sqrt(jnp.log(horizon) / seen)
            action = jnp.argmax((marginals * bounds).sum(1) if is_causal else bounds)
            first, second = jax.random.split(jax.random.fold_in(key, t))
            context = jax.random.categorical(first, jnp.log(marginals[action]))
            reward = jax.random.bernoulli(second, means[action, context])
            cell, gap = context if is_causal else action, values.max() - values[action]
            return (counts.at[cell].add(1), sums.at[cell].add(reward), regret + gap), None

        empty = jnp.zeros(marginals.shape[is_causal])
        return jax.lax.scan(step, (empty, empty, 0.0), jnp.arange(horizon))[0][2]

    return jax.vmap(one_run)(jax.random.split(jax.random.key(0), runs))


def simulated(policy, env, backend, horizon, runs):
    """On one card, or on all the CPU's cores."""
    devices = None if backend == "cpu" else jax.devices()[:1]
    options = {"horizon": horizon, "runs": runs, "curve_points": 1, "devices": devices}
    return jaxcb.simulate(policy, env, backend=backend, ties="first", **options).regret


def timed(work, turns=1):
    """The least seconds from call to result, once it has been compiled, and the result."""
    result, times = np.asarray(work()), []
    for _ in range(turns):
        began = time.perf_counter()
        np.asarray(work())
        times.append(time.perf_counter() - began)
    return min(times), result


def rate(policy, scale):
    """Millions of rounds a second, from call to result."""
    millions = scale.runs * scale.horizon / 1e6
    ours = functools.partial(simulated, policy, ENV, scale.backend, scale.horizon, scale.runs)
    taken, regret = timed(ours)
    yield Row(policy, f"{millions / taken:,.1f}")
    least, reference = timed(by_hand(policy, scale))
    error = np.hypot(*(each.std() / np.sqrt(each.size) for each in (regret, reference)))
    # By hand, the regret is a running sum in float32.
    if not abs(regret.mean() - reference.mean()) <= 5 * error + 0.01 * regret.mean():
        yield fault(policy, f"mean regret {regret.mean()}, but by hand {reference.mean()}")
    yield Row(f"{policy} by hand", f"{millions / least:,.1f}", "a third of it", taken <= 3 * least)
    # Its rate does not depend on the horizon, and the whole one would take minutes.
    usual = timed(functools.partial(plain, policy, scale.runs, scale.short))[0]
    usual *= scale.horizon / scale.short
    yield Row(f"{policy} in plain JAX", f"{millions / usual:,.1f}", "10x it", taken <= usual / 10)


def crossover(policy, scale):
    """The number of runs below which all the CPU's cores are quicker, once both have compiled."""
    play = functools.partial(simulated, policy, environment_for(policy), horizon=scale.short)
    for runs in (1, 8 * cores(), 64 * cores()):
        play(scale.backend, runs=runs), play("cpu", runs=runs)
    yield COMPILED
    cpu_wins_at, times = 0, {}
    for runs in (2**power for power in range(max(scale.sizes).bit_length())):
        times[runs] = [
            timed(functools.partial(play, backend, runs=runs), turns=3)[0]
            for backend in (scale.backend, "cpu")
        ]
        if times[runs][1] < times[runs][0]:
            cpu_wins_at = runs
        elif runs >= max(8 * cpu_wins_at, RUNS_THAT_FILL_A_CORE * cores()):
            break
    figures = "; ".join(
        "at {:,} runs {:.4f} s, cpu {:.4f} s".format(runs, *times[runs])
        for runs in (cpu_wins_at, max(1, 2 * cpu_wins_at))
        if runs in times
    )
    winner = f"the CPU wins up to {cpu_wins_at:,} runs" if cpu_wins_at else "the CPU never wins"
    yield Row(f"{policy}, {scale.short:,} rounds", f"{winner}, of up to {runs:,} tried: {figures}")


def policies(policy, scale):
    """Millions of rounds a second, from call to result."""
    env, backends = environment_for(policy), (scale.backend, "scan", "cpu")

    def play(backend, runs):
        runs = min(runs, RUNS_THAT_FILL_A_CORE * cores()) if backend == "cpu" else runs
        return simulated(policy, env, backend, scale.short, runs)

    for runs in scale.sizes:
        found, _, expected = (play(backend, runs) for backend in backends)
        # They are the same runs, but for a near-tie that rounding decides.
        excess = found[: len(expected)] - expected
        allowed = 5 * excess.std() / np.sqrt(excess.size) + 1e-4 * abs(expected.mean())
        if not abs(excess.mean()) <= allowed:
            yield fault(policy, f"mean regret {found.mean()}, but on the CPU {expected.mean()}")
    yield COMPILED
    for runs in scale.sizes:
        timings = (timed(functools.partial(play, backend, runs)) for backend in backends)
        ours, scan, cpu = (regret.size * scale.short / taken / 1e6 for taken, regret in timings)
        figures = f"{ours:,.1f}; scan {scan:,.1f}; cpu {cpu:,.1f}"
        is_met = ours > scan and ours >= cpu
        yield Row(f"{policy}, {runs:,} runs", figures, "above scan, not below cpu", is_met)


def equal_work(backend, scale):
    """A search's options. By default it does more on a card, which is undone here."""
    from jaxcb.adversary._objective import device_effort

    if not find_spec("cmaes"):
        return ["--method", "random", "--iterations", str(round(200 * scale.effort))]
    plan = make_plan("c-ucb", ENV, RunSpec(1), runs=1, backend=backend)
    return ["--effort", str(scale.effort / device_effort(plan))]


def command_seconds(name, backend, scale):
    """A whole process. On a card it is the second, which finds its compilations on disk."""
    command = [sys.executable, "-m", "jaxcb", name, *scale.options[name].split()]
    command += equal_work(backend, scale) if name == "search" else []
    settings = os.environ | ({"JAX_PLATFORMS": "cpu"} if backend == "cpu" else {})
    for _ in range(2 if scale.backend == "cuda" else 1):
        with tempfile.TemporaryDirectory() as out:
            whole, began = [*command, "--backend", backend, "--out", out], time.perf_counter()
            done = subprocess.run(whole, env=settings, capture_output=True, text=True)
            taken = time.perf_counter() - began
        if done.returncode:
            raise RuntimeError(f"on {backend}, status {done.returncode}: {done.stderr[-250:]}")
    return taken


def commands(name, scale):
    """Seconds, for equal work. Without cmaes, the search is by the method `random`."""
    ours, cpu = (command_seconds(name, backend, scale) for backend in (scale.backend, "cpu"))
    yield Row(name, f"{ours:.1f}; cpu {cpu:.1f}", "not above cpu", ours <= cpu)
    scan = command_seconds(name, "scan", scale)
    yield Row(name, f"{ours:.1f}; scan {scan:.1f}", "below scan", ours < scan)


def tests(path, scale):
    """With a card, these hold each operation of the real kernel against JAX on the CPU."""
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", path]
    if scale.backend != "cuda":
        command += ["-m", "not slow"]
    elif find_spec("xdist") and path.endswith("test_built_ins.py"):
        # It is as long as all the others together.
        command += ["-n", str(max(1, cores() // 2))]
    done = subprocess.run(command, cwd=HERE.parent, capture_output=True, text=True)
    output = (done.stdout + done.stderr * bool(done.returncode)).strip()
    if done.returncode:
        print(output[-3000:], file=sys.stderr)
    yield Row(path, output.rpartition("\n")[2], "pass", not done.returncode)


def test_files(scale):
    folder = HERE.parent / "tests" / "backends"
    found = (path for pattern in scale.tests for path in sorted(folder.glob(pattern)))
    return list(dict.fromkeys(path.relative_to(HERE.parent).as_posix() for path in found))


def code(part, scale):
    """Machine code for sm_90."""
    yield from instructions() if part == "instructions" else compiling()


def instructions():
    for policy in PAPER:
        found = listing(compile_for("sm_90", kernel_writer(policy, ENV)().source))
        limit = listing(compile_for("sm_90", by_hand_source(policy)), depth=1)
        figures = (
            f"{found.in_round} instructions in the round (by hand {limit.in_round}), "
            f"{found.registers} registers, {found.local_accesses} uses of local memory"
        )
        is_met = found.in_round <= 320 and not found.local_accesses
        yield Row(policy, figures, "at most 320, and no spills", is_met)


def compiling():
    cases = {name: (name, environment_for(name)) for name in built_in_policies()}
    cases["ucb, A=256"] = "ucb", jaxcb.make_environment("paper-worst-case", actions=256)
    for name, (policy, env) in cases.items():
        write = kernel_writer(policy, env)
        with (
            tempfile.TemporaryDirectory() as empty,
            mock.patch.dict(os.environ, JAXCB_CACHE_DIR=empty),
        ):
            began = time.process_time()
            compile_for("sm_90", write().source)
            taken = time.process_time() - began
        yield Row(name, f"{taken:.2f} CPU-seconds to write and compile", "at most 4", taken <= 4)


def host(points, scale):
    """The host's own work for a million runs."""
    from benchmarks.host import host_seconds

    taken, most = host_seconds(int(points)), {"1": 0.15, "100": 0.6}[points]
    yield Row(f"curve_points={points}", f"{taken:.2f} s", f"at most {most}", taken <= most)


class Section(NamedTuple):
    """`measure(item, scale)` yields rows for each of `items(scale)`, in a process of its own."""

    measure: Callable
    items: Callable
    needs_a_card: bool = True
    at_once: int = 1
    compiling_share: float = 1.0


SECTIONS = {
    section.measure.__name__: section
    for section in (
        Section(rate, lambda scale: PAPER),
        Section(tests, test_files, needs_a_card=False, at_once=cores()),
        Section(crossover, lambda scale: (*PAPER, "hac-ucb", "ts"), True, cores(), 0.5),
        Section(policies, lambda scale: scale.policies, True, cores(), 0.5),
        Section(commands, lambda scale: tuple(scale.options)),
        Section(code, lambda scale: ("instructions", "compiling"), needs_a_card=False),
        Section(host, lambda scale: ("1", "100"), needs_a_card=False),
    )
}


def run_section(name, arguments):
    """Print its rows, and return the numbers of targets missed and of items left out."""
    section, verdicts = SECTIONS[name], []
    scale = REHEARSAL if arguments.rehearse else ON_A_CARD

    def report(row):
        if arguments.rehearse and section.needs_a_card and not row.is_fault:
            verdicts.append("only rehearsed")
        else:
            verdicts.append("measured" if row.is_met is None else "met" if row.is_met else "MISSED")
        print(f"| {row.name} | {row.figures} | {row.target} | {verdicts[-1]} |", flush=True)

    print(f"\n{name}: {section.measure.__doc__}", flush=True)
    left_out = supervise(
        section.measure,
        arguments.only or section.items(scale),
        (scale,),
        seconds=arguments.seconds,
        report=report,
        at_once=section.at_once,
        compiling_share=section.compiling_share,
    )
    if left_out:
        again = [sys.argv[0], name, *["--rehearse"] * arguments.rehearse, "--only", *left_out]
        print(f"Left out for lack of time. To go on: python {shlex.join(again)}", flush=True)
    return verdicts.count("MISSED"), len(left_out)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; by default all")
    parser.add_argument("--rehearse", action="store_true")
    parser.add_argument("--only", nargs="+", help="one section's policies, commands or test files")
    parser.add_argument(
        "--seconds", type=float, default=SECONDS_PER_SECTION, help="the limit for each section"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"there is no section called {min(unknown)}")
    if arguments.only and len(arguments.sections) != 1:
        parser.error("--only needs one section")
    share_devices()
    if jax.default_backend() != "gpu" and not arguments.rehearse:
        sys.exit('JAX sees no CUDA card. Install it with: pip install "jax[cuda13]"')
    print(f"{jax.devices()[0].device_kind}, {cores()} cores, JAX {jax.__version__}")
    paths = filter(None, [str(HERE.parent), os.environ.get("PYTHONPATH")])
    os.environ["PYTHONPATH"] = os.pathsep.join(paths)
    with tempfile.TemporaryDirectory() as empty:
        os.environ.setdefault("JAXCB_CACHE_DIR", empty)
        counts = [run_section(name, arguments) for name in arguments.sections or SECTIONS]
    misses, left_out = map(sum, zip(*counts, strict=True))
    sys.exit(f"{misses} missed, {left_out} left out" if misses or left_out else 0)


if __name__ == "__main__":
    main()
