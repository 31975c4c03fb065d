"""Measuring in child processes, so that a crash or a hang costs one item and no more."""

import contextlib
import multiprocessing
import multiprocessing.connection
import time
import traceback
from collections.abc import Callable
from typing import NamedTuple

import psutil

#: A measurement yields this once it has compiled. What follows has the machine to itself.
COMPILED = None


class Row(NamedTuple):
    """`is_met` is None where there is no target. A fault is a miss even in a rehearsal."""

    name: str
    figures: str
    target: str = ""
    is_met: bool | None = None
    is_fault: bool = False


def fault(name, what):
    return Row(name, what, "no fault", is_met=False, is_fault=True)


def _work(pipe, measure, item, *arguments):
    try:
        for row in measure(item, *arguments):
            pipe.send(row)
            if row is COMPILED:
                pipe.recv()
    except Exception as error:
        traceback.print_exc()
        pipe.send(fault(item, f"{type(error).__name__}: {' '.join(str(error).split()):.300}"))


class _Child:
    def __init__(self, measure, item, arguments):
        context = multiprocessing.get_context("spawn")
        self.item, self.is_done, (self.pipe, theirs) = item, False, context.Pipe()
        self.process = context.Process(target=_work, args=(theirs, measure, item, *arguments))
        self.process.start()
        theirs.close()

    def stop(self):
        if self.process.is_alive():
            own = psutil.Process(self.process.pid)
            for each in (*own.children(recursive=True), own):
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.kill()
        self.process.join()


def _listen(children, deadline, report):
    """Until each has ended or compiled. Those that have done neither in time are stopped."""
    busy, compiled = {child.pipe: child for child in children}, []
    while busy and (left := deadline - time.monotonic()) > 0:
        for pipe in multiprocessing.connection.wait(busy, left):
            try:
                row = pipe.recv()
            except (EOFError, OSError):
                child = busy.pop(pipe)
                child.process.join(10)
                child.is_done = True
                if code := child.process.exitcode:
                    report(fault(child.item, f"its process ended with status {code}"))
                continue
            if row is COMPILED:
                compiled.append(busy.pop(pipe))
            else:
                report(row)
    for child in busy.values():
        child.stop()
    return [child for child in children if child in compiled]


def supervise(
    measure: Callable, items, arguments, *, seconds, report, at_once=1, compiling_share=1.0
):
    """Report the rows of `measure(item, *arguments)`, and return the items that time left out.

    Args:
        at_once: How many items start side by side.
        compiling_share: The share of the time left that several may take to compile, so that a
            slow one does not cost the others their turn.
    """
    deadline, done = time.monotonic() + seconds, set()
    for first in range(0, len(items), at_once):
        if (left := deadline - time.monotonic()) <= 0:
            break
        with contextlib.ExitStack() as stack:
            children = []
            for item in items[first : first + at_once]:
                children.append(_Child(measure, item, arguments))
                stack.callback(children[-1].stop)
            spared = left * (1 - compiling_share) if len(children) > 1 else 0
            for child in _listen(children, deadline - spared, report):
                with contextlib.suppress(OSError):
                    child.pipe.send("go")
                _listen([child], deadline, report)
        done |= {child.item for child in children if child.is_done}
    return [item for item in items if item not in done]
