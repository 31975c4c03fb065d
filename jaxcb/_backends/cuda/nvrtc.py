"""From a kernel's source to a card's machine code. It needs neither a card nor a toolkit."""

from typing import Any

from ..._core.cache import cached

# With these, + - * / and roots round as they do on a CPU under XLA, which flushes subnormals.
_OPTIONS: dict[str, Any] = {
    "std": "c++17",
    "fma": False,
    "ftz": True,
    "prec_div": True,
    "prec_sqrt": True,
    "disable_warnings": True,
}


def compile_for(architecture: str, source: str) -> bytes:
    """The cubin for an architecture such as `sm_90`."""
    try:
        from cuda.bindings import nvrtc
        from cuda.core import Program, ProgramOptions
    except ImportError as error:
        raise ImportError(f"install jaxcb with its cuda13 or cuda12 extra: {error}") from error

    def build() -> bytes:
        options = ProgramOptions(arch=architecture, **_OPTIONS)
        return bytes(Program(source, "c++", options).compile("cubin").code)

    return cached(repr((nvrtc.nvrtcVersion()[1:], architecture, _OPTIONS, source)), build)
