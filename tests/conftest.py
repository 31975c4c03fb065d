import contextlib
import gc
import os
import signal
from pathlib import Path

import jax
import pytest

SHARED = Path(__file__).parents[2] / "shared"

# Tracing makes millions of lasting objects, which are slow to sweep so often.
gc.set_threshold(100_000)


def pytest_collection_modifyitems(items):
    if jax.default_backend() != "gpu":
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason="needs a CUDA card"))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """One cache for this run's workers and the processes that they start, and not the user's."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "cache"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAXCB_CACHE_DIR", str(folder))
        patch.delenv("JAXCB_CACHE_MB", raising=False)
        patch.setenv("MPLCONFIGDIR", str(tmp_path_factory.getbasetemp().parent / "matplotlib"))
        patch.setenv("MPLBACKEND", "agg")
        yield


@pytest.fixture
def ctrl_c_works():
    """A process started in the background inherits a SIGINT that is ignored."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the reference material is not beside this checkout")
    return SHARED


@pytest.fixture
def cli(capsys):
    """Run the command line in this process, and return (exit code, output, errors)."""
    from jaxcb.cli import main

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return (stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def count_compilations(monkeypatch, tmp_path):
    """A context manager whose list grows by one for each program that XLA is asked for.

    The cache on disk starts empty, so that a count does not depend on other workers.
    """
    monkeypatch.setenv("JAXCB_CACHE_DIR", str(tmp_path / "cache"))

    @contextlib.contextmanager
    def counting():
        seen = []

        def listen(event, duration, **details):
            if event.endswith("backend_compile_duration"):
                seen.append(details.get("fun_name"))

        jax.monitoring.register_event_duration_secs_listener(listen)
        try:
            yield seen
        finally:
            jax.monitoring.unregister_event_duration_listener(listen)

    return counting
