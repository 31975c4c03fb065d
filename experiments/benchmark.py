"""Measure jaxcb's speed. Run it with nothing else running, and trust ratios over times.

python experiments/benchmark.py [commands | large | cores | baseline [ROW...] | policies [NAME...]]
"""

import collections
import contextlib
import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings

import psutil

REPEATS = 3


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def use_cores(count):
    """Pin every thread of this process, XLA's included. It needs Linux."""
    for thread in psutil.Process().threads():
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(thread.id, ALL_CORES[:count])


def baseline(*wanted):
    """Rounds on one core, against the Numba loop. The two are timed in turn."""
    import numba_baseline

    import jaxcb

    use_cores(1)
    family = functools.partial(jaxcb.make_environment, "random-non-benign")
    paper = jaxcb.make_environment("paper-worst-case")
    cases = {
        "paper's worst case, 1024 runs": (paper, 5000, 1024),
        "A=2, Z=2, 1024 runs": (family(actions=2, contexts=2), 5000, 1024),
        "A=256, Z=16, 128 runs": (family(actions=256, contexts=16), 5000, 128),
        "4096 instances, A=20, Z=4": (family(actions=20, contexts=4, instances=4096), 2000, 1),
        "one run of 10^7 rounds": (paper, 10**7, 1),
    }
    for number, (case, (env, horizon, runs)) in enumerate(cases.items()):
        if wanted and str(number) not in wanted:
            continue
        ratios, cells = [], []
        for policy in numba_baseline.POLICIES:
            ours = functools.partial(jaxcb.simulate, policy, env, runs=runs)
            theirs = functools.partial(numba_baseline.regrets, policy, env, runs=runs)
            rounds = ours(horizon=100).regret.size * horizon
            theirs(horizon=100)
            times = [
                [seconds(functools.partial(work, horizon=horizon)) for work in (ours, theirs)]
                for _ in range(REPEATS)
            ]
            fast, slow = (min(column) / rounds * 1e9 for column in zip(*times, strict=True))
            ratios.append(slow / fast)
            cells.append(f"{slow / fast:.1f}x ({fast:.0f} vs {slow:.0f} ns)")
        mean = statistics.geometric_mean(ratios)
        print(f"| {case} | {' | '.join(cells)} | {mean:.1f}x |", flush=True)


def cores():
    """The gain from a second core."""
    import jaxcb

    env = jaxcb.make_environment("paper-worst-case")
    for policy in ("ucb", "c-ucb", "hac-ucb:trust_marginals=true"):
        work = functools.partial(jaxcb.simulate, policy, env, horizon=5000, runs=1024)
        work()
        times = {1: [], 2: []}
        for count in (1, 2) * 7:
            use_cores(count)
            # Several calls in a row, since threads take a moment to spread over the cores.
            times[count].append(statistics.median(seconds(work) for _ in range(5)))
        gain = statistics.median(one / two for one, two in zip(*times.values(), strict=True))
        print(f"| {policy} | {gain:.2f}x on two cores |", flush=True)


def policies(*names):
    """Each policy's time per round on one core, and the time that its first call adds."""
    import jaxcb
    from jaxcb.policies._naming import built_in_policies

    use_cores(1)
    env = jaxcb.make_environment("paper-worst-case")
    # What every policy shares, such as starting JAX, is not charged to the first.
    jaxcb.simulate("uniform", env.replace(rewards="gaussian"), horizon=1, runs=128)
    for name in names or built_in_policies():
        where = jaxcb.make_environment("parallel") if name == "parallel-bandit" else env
        work = functools.partial(jaxcb.simulate, name, where, horizon=5000, runs=128)
        first = seconds(work)
        later = min(seconds(work) for _ in range(REPEATS))
        print(f"| `{name}` | {later / (5000 * 128) * 1e9:.0f} | {first - later:.1f} |", flush=True)


def large():
    """C-UCB at ten times the usual size in each direction, and at the limits, on two cores."""
    use_cores(2)
    script = (
        "import jaxcb; env = jaxcb.make_environment('random-non-benign', actions={}, contexts={});"
        "jaxcb.simulate('c-ucb', env, horizon={}, runs={})"
    )
    usual = (20, 2, 5000, 1000)
    sizes = [usual, (200, 20, 5000, 1000), (20, 2, 50_000, 10_000), (100_000, 100, 100, 2)]
    for size in [*sizes, (100, 100_000, 100, 2)]:
        label = "A={:,}, Z={:,}, T={:,}, {:,} runs".format(*size)
        show_costs(label, [cost_of([sys.executable, "-c", script.format(*size)])])


def cost_of(command, settings=None):
    """The seconds and the peak megabytes of a process."""
    began = time.perf_counter()
    process = subprocess.Popen(command, env=settings, stdout=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        sys.exit(f"{command} failed")
    return time.perf_counter() - began, usage.ru_maxrss / 1000


def show_costs(label, costs):
    times, sizes = zip(*costs, strict=True)
    spread = f" ({min(times):.2f} to {max(times):.2f})" * (len(times) > 1)
    print(
        f"| {label} | {statistics.median(times):.2f} s{spread} | {max(sizes):.0f} MB |", flush=True
    )


def commands():
    """Whole commands on two cores: the median and the range of five timings."""
    use_cores(2)
    costs = collections.defaultdict(list)
    for _ in range(5):
        with tempfile.TemporaryDirectory() as folder:
            settings = os.environ | {"XDG_CACHE_HOME": folder, "MPLCONFIGDIR": folder}
            reproduce = ["reproduce", "--out", folder]
            for label, arguments in {
                "`jaxcb reproduce`, nothing cached": reproduce,
                "`jaxcb reproduce`, again": reproduce,
                "`jaxcb --help`": ["--help"],
                "`jaxcb list`": ["list"],
            }.items():
                costs[label].append(cost_of([sys.executable, "-m", "jaxcb", *arguments], settings))
    for label, each in costs.items():
        show_costs(label, each)


if __name__ == "__main__":
    ALL_CORES = sorted(os.sched_getaffinity(0))
    warnings.filterwarnings("ignore", "hac-ucb at")
    parts = {part.__name__: part for part in (commands, large, cores, baseline, policies)}
    if len(sys.argv) > 1:
        parts[sys.argv[1]](*sys.argv[2:])
    else:
        for name, part in parts.items():
            print(part.__doc__, flush=True)
            # In a process of its own, so that it finds nothing compiled.
            subprocess.run([sys.executable, __file__, name], check=True)
