"""Measure jaxcb's speed, as Markdown tables. Run it on a quiet machine, and trust ratios.

    python experiments/benchmark.py                      every section
    python experiments/benchmark.py scan                 one section
    python experiments/benchmark.py scan cl-ucb 20x2     the rows that have either in their names
    python experiments/benchmark.py scan cl-ucb/20x2     one row
    python experiments/benchmark.py networks alarm.bif   this section also takes files
    python experiments/benchmark.py --list               the sections and their rows

It needs Linux, to choose the cores, and `pip install '.[benchmark]'`.
"""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
import warnings

from benchmarks.timing import Section, use_cores

# Each section's module. It is imported late, since a child's peak memory starts at its parent's.
SECTIONS = {
    "release": "release",
    "baseline": "engine",
    "thompson": "engine",
    "parallel": "engine",
    "policies": "engine",
    "scan": "engine",
    "linalg": "linalg",
    "ties": "engine",
    "guards": "engine",
    "retrace": "engine",
    "cores": "engine",
    "host": "host",
    "commands": "processes",
    "large": "processes",
    "sweeps": "sweeps",
    "logs": "files",
    "networks": "files",
    "search": "search",
    "linear": "linear",
    "graphs": "graphs",
    "stopping": "stopping",
}


def load(name: str) -> Section:
    return getattr(importlib.import_module(f"benchmarks.{SECTIONS[name]}"), name)


def run(name: str, wanted: list[str]) -> None:
    section = load(name)
    use_cores(section.cores)
    rows = dict(section.rows(*wanted) if section.takes_files else section.rows())
    spellings = {row: {row, *row.split("/")} for row in rows}
    if unknown := set(wanted).difference(*spellings.values()):
        sys.exit(f"{name} has no row {', '.join(sorted(unknown))}. It has {', '.join(rows)}")
    print(f"\n## {name}\n\n{section.rows.__doc__}\n")
    print(f"| Row | {' | '.join(section.columns)} |\n|{' --- |' * (1 + len(section.columns))}")
    for row, measure in rows.items():
        if not wanted or spellings[row] & set(wanted):
            print(f"| `{row}` | {' | '.join(measure())} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("section", nargs="?", choices=SECTIONS)
    parser.add_argument("rows", nargs="*")
    parser.add_argument("--list", action="store_true")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "hac-ucb at")
    # No figure may depend on what an earlier benchmark compiled.
    cache = tempfile.TemporaryDirectory()
    os.environ["JAXCB_CACHE_DIR"] = cache.name
    if options.list:
        for name in [options.section] if options.section else SECTIONS:
            print(f"{name}: {', '.join(dict(load(name).rows()))}")
    elif options.section:
        run(options.section, options.rows)
    else:
        for name in SECTIONS:
            # In a process of its own, so that it finds nothing compiled.
            subprocess.run([sys.executable, __file__, name], check=True)


if __name__ == "__main__":
    main()
