"""Two cards that are not there. Run as a program, it reports on simulations played on them.

The launcher, NVRTC and `cuda.core` are the real ones. The CUDA driver under them is a mock, which
checks each launch and then runs the kernel's source on the host, where XLA's buffers are.
"""

import ctypes
import dataclasses
import json
import os
import subprocess
import sys
import threading
import types
import warnings
from ctypes import POINTER, c_char_p, c_int, c_uint, c_void_p
from pathlib import Path

import jax
from cuda.bindings.driver import CUresult

import jaxcb
from jaxcb._backends.cuda import backend, launcher
from jaxcb._backends.cuda.emulator import HostKernel
from jaxcb._backends.scan import Scan
from jaxcb._engine import RunSpec, execute, make_plan

CARDS, CONTEXT, STREAM = 2, 0x1000, 0x2000
INVALID_IMAGE, INVALID_CONTEXT, NOT_FOUND, OUT_OF_RESOURCES = 200, 201, 500, 701
NAMES = {each.value: each.name.encode() for each in CUresult}
# Everything else in the driver is looked up through this one function.
LIBRARY = """
extern "C" {
void* (*look_up)(const char*);
int cuGetProcAddress_v2(const char* name, void** found, int, unsigned long long, int* status) {
  *found = look_up(name);
  if (status) *status = 0;
  return 0;
}
}
"""


class Configuration(ctypes.Structure):
    _fields_ = [
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared", c_uint),
        ("stream", c_void_p),
    ]


def takes(*argument_types):
    def mark(function):
        function.signature = ctypes.CFUNCTYPE(c_int, *argument_types)
        return function

    return mark


class Driver:
    def __init__(self, folder):
        self.sources, self.loaded, self.launches, self.launch_error = {}, [], [], 0
        self._thread, self._functions = threading.local(), {}
        path = Path(folder) / "libcuda.so.1"
        flags = ["-shared", "-fPIC", f"-Wl,-soname,{path.name}", "-x", "c++", "-", "-o", path]
        subprocess.run(["c++", *flags], input=LIBRARY, text=True, check=True)
        self._hook = ctypes.CFUNCTYPE(c_void_p, c_char_p)(self._look_up)
        library = ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL)
        c_void_p.in_dll(library, "look_up").value = ctypes.cast(self._hook, c_void_p).value

    def _look_up(self, name):
        if name not in self._functions:
            method = getattr(self, name.decode(), None)
            signature = method.signature if method else ctypes.CFUNCTYPE(c_int)
            # What is not written below does nothing, successfully.
            self._functions[name] = signature(lambda *given: (method and method(*given)) or 0)
        return ctypes.cast(self._functions[name], c_void_p).value

    @property
    def _context(self):
        return getattr(self._thread, "context", None)

    @takes(POINTER(c_int))
    def cuDriverGetVersion(self, version):
        version[0] = 13000

    @takes(c_int, POINTER(c_char_p))
    def cuGetErrorName(self, error, name):
        name[0] = NAMES[error]

    cuGetErrorString = cuGetErrorName

    @takes(POINTER(c_int))
    def cuDeviceGetCount(self, count):
        count[0] = CARDS

    @takes(POINTER(c_void_p), c_int)
    def cuDevicePrimaryCtxRetain(self, context, card):
        context[0] = CONTEXT + card

    @takes(c_void_p)
    def cuCtxSetCurrent(self, context):
        self._thread.context = context

    @takes(POINTER(c_void_p))
    def cuCtxGetCurrent(self, context):
        context[0] = self._context

    @takes(POINTER(c_void_p), c_void_p)
    def cuLibraryLoadData(self, library, image):
        found = [source for cubin, source in self.sources.items() if _starts_with(image, cubin)]
        if not found:
            return INVALID_IMAGE
        self.loaded += found
        library[0] = len(self.loaded)
        return 0

    @takes(POINTER(c_void_p), c_void_p, c_char_p)
    def cuLibraryGetKernel(self, kernel, library, name):
        kernel[0] = library
        return 0 if f" {name.decode()}(\n" in self.loaded[library - 1] else NOT_FOUND

    @takes(POINTER(Configuration), c_void_p, POINTER(POINTER(c_void_p)), c_void_p)
    def cuLaunchKernelEx(self, configuration, kernel, arguments, extra):
        grid, block, stream = (
            getattr(configuration[0], key) for key in ("grid", "block", "stream")
        )
        if self.launch_error or self._context != CONTEXT + (card := stream - STREAM):
            return self.launch_error or INVALID_CONTEXT
        source = self.loaded[kernel - 1]
        addresses = [arguments[number][0] for number in range(source.count("__restrict__"))]
        HostKernel(source).run(grid[0], block[0], addresses)
        self.launches.append({"card": card, "grid": list(grid), "block": list(block)})
        return 0


def _starts_with(address, content):
    # The header first, which holds the size, so as not to read past a shorter image.
    return all(ctypes.string_at(address, size) == content[:size] for size in (64, len(content)))


class CardBuffer:
    """One of XLA's buffers on the host, as it would show itself on a card."""

    def __init__(self, buffer):
        self.card = buffer.__dlpack_device__()[1]
        self.__cuda_array_interface__ = buffer.__array__().__array_interface__

    def __dlpack_device__(self):
        return 2, self.card


class OnMockCards(launcher.CardKernel):
    def __init__(self, source, devices):
        card = types.SimpleNamespace(compute_capability="9.0")
        super().__init__(source, [card] * len(devices))

    def launch(self, context, blocks, buffers):
        buffers = [CardBuffer(buffer) for buffer in buffers]
        super().launch(types.SimpleNamespace(stream=STREAM + buffers[0].card), blocks, buffers)


def main(folder):
    driver, compile_for, devices = Driver(folder), launcher.compile_for, tuple(jax.devices("cpu"))

    def noted(architecture, source):
        driver.sources[cubin := compile_for(architecture, source)] = source
        return cubin

    launcher.compile_for, backend.CardKernel = noted, OnMockCards
    env = jaxcb.make_environment("paper-worst-case", actions=6)
    options = {"runs": 200, "block_size": 100, "devices": devices}

    def on_cards(policy):
        plan = make_plan(policy, env, RunSpec(200), backend="cuda-emulated", **options)
        return execute(dataclasses.replace(plan, backends=(backend.Cuda(devices), Scan(devices))))

    result, expected = (
        on_cards("ucb"),
        jaxcb.simulate("ucb", env, horizon=200, backend="cpu", **options),
    )
    report = {"backend": result.backend, "is_same": bool((result.curve == expected.curve).all())}
    driver.launch_error = OUT_OF_RESOURCES
    with warnings.catch_warnings(record=True) as warned:
        report["after a failure"] = on_cards("c-ucb").backend
    report |= {"warnings": [str(each.message) for each in warned], "launches": driver.launches}
    print(json.dumps(report), flush=True)
    # A library would call the mock while Python is shutting down.
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1])
