"""Compiled code on disk."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcb
from jaxcb._backends.cuda.nvrtc import compile_for
from jaxcb._core import cache
from jaxcb._core.executables import Jitted

X = np.arange(4, dtype=np.float32)


@pytest.fixture
def entries(count_compilations, tmp_path):
    return lambda: sorted(path for path in (tmp_path / "cache").rglob("*") if path.is_file())


@pytest.fixture
def compiles(count_compilations):
    """Whether a function that this process has not seen is compiled. It must be right anyway."""

    def check(function=lambda x: 2 * x, arguments=(X,), right=2 * X):
        with count_compilations() as seen:
            np.testing.assert_array_equal(
                Jitted(lambda *given: function(*given))(*arguments), right
            )
        return bool(seen)

    return check


def test_a_program_is_known_by_what_it_computes(compiles):
    assert [compiles(), compiles(lambda y: 2 * y), compiles(lambda x: 3 * x, right=3 * X)] == [
        True,
        False,
        True,
    ]
    assert compiles(lambda a, b: -a, (X, X + 1), -X)
    assert compiles(lambda a, b: -b, (X, X + 1), -X - 1)


def test_one_entry_of_a_large_constant_makes_another_program(compiles):
    for last in (1, 2):
        table = np.r_[np.arange(50_000), last].astype(np.int32)
        assert compiles(lambda n, table=table: jnp.asarray(table)[n], (np.int32(50_000),), last)


def test_a_loaded_programs_result_has_the_type_of_a_compiled_ones(entries):
    compiled, loaded = (Jitted(lambda x: 2 * x)(X) for _ in range(2))
    assert len(entries()) == 1 and jax.typeof(loaded) == jax.typeof(compiled)


def test_a_program_that_calls_python_is_not_kept(compiles, entries):
    for shift in (1, 2):
        add = jax.tree_util.Partial(np.add, np.float32(shift))
        assert compiles(lambda x, add=add: jax.pure_callback(add, x, x), right=X + shift)
    assert not entries()


@pytest.mark.parametrize(
    "damage", [lambda entry: b"", lambda entry: entry[:-100], lambda entry: entry[:-1] + b"?"]
)
def test_a_damaged_entry_is_replaced(damage, compiles, entries):
    compiles()
    (path,) = entries()
    path.write_bytes(damage(path.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


def test_an_entry_under_another_name_is_not_loaded(compiles, entries):
    compiles(lambda x: 3 * x, right=3 * X)
    (other,) = entries()
    compiles()
    (own,) = set(entries()) - {other}
    other.replace(own)
    assert compiles()


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX owners and modes")
@pytest.mark.parametrize("fault", ["owner", "open entry", "open folder", "linked folder"])
def test_what_another_user_could_have_written_is_not_loaded(fault, compiles, entries, monkeypatch):
    compiles()
    (path,) = entries()
    if fault == "owner":
        monkeypatch.setattr(cache, "_USER", os.geteuid() + 1)
        path.parent.rename(cache._folder())
    elif fault == "linked folder":
        path.parent.symlink_to(path.parent.rename(path.parent.with_name("elsewhere")))
    else:
        (path if fault == "open entry" else path.parent).chmod(0o777)
    assert compiles()


def test_code_for_another_processor_is_not_loaded(compiles, monkeypatch):
    compiles()
    monkeypatch.setattr(cache, "processor", lambda: "another")
    assert [compiles(), compiles()] == [True, False]


def test_a_folder_that_cannot_be_made_costs_only_time(compiles, tmp_path):
    (tmp_path / "cache").write_text("in the way")
    assert [compiles(), compiles()] == [True, True]
    assert (tmp_path / "cache").read_text() == "in the way"


def test_it_can_be_turned_off(compiles, entries, monkeypatch):
    compiles()
    before = entries()
    monkeypatch.setenv("JAXCB_CACHE_MB", "0")
    assert compiles() and compiles(jnp.negative, right=-X)
    assert entries() == before


def test_a_bound_that_is_no_number_is_refused_by_name(monkeypatch):
    monkeypatch.setenv("JAXCB_CACHE_MB", "1GB")
    with pytest.raises(jaxcb.InputError, match="JAXCB_CACHE_MB must be a number"):
        cache.read("anything")


def test_the_entries_used_longest_ago_make_room(entries, monkeypatch):
    monkeypatch.setenv("JAXCB_CACHE_MB", "0.0035")
    for age, name in enumerate("abc"):
        before = entries()
        cache.write(name, bytes(1000))
        os.utime(*(set(entries()) - set(before)), (age, age))
    (note := entries()[0].with_name("notes.txt")).write_bytes(bytes(5000))
    cache.read("a")
    cache.write("d", bytes(1000))
    cache.write("too large", bytes(4000))
    assert [name for name in [*"abcd", "too large"] if cache.read(name)] == [*"acd"]
    assert note.exists()


def test_a_reader_never_sees_half_an_entry(entries, monkeypatch):
    monkeypatch.setenv("JAXCB_CACHE_MB", "0.35")

    def fetch(turn):
        content = bytes([turn % 5]) * 100_000
        return cache.cached(str(turn % 5), lambda: content) == content

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(fetch, range(100)))


def test_a_kernel_is_compiled_once_for_each_architecture(entries, monkeypatch):
    core = pytest.importorskip("cuda.core")
    source, sources, real = 'extern "C" __global__ void play(int* x) { *x = 1; }', [], core.Program
    monkeypatch.setattr(core, "Program", lambda *given: sources.append(given[0]) or real(*given))
    requests = [("sm_80", source), ("sm_90", source), ("sm_90", source.replace("1", "2"))]
    first = [compile_for(*request) for request in requests]
    assert [compile_for(*request) for request in requests] == first
    assert len(sources) == len(set(first)) == len(entries()) == 3


SCRIPT = """
import sys
import jax, jax.numpy as jnp, jaxcb

class Mine(jaxcb.IndexPolicy):
    def init(self, task):
        return jaxcb.Tally.by_action(task)

    def index(self, state, task, t, key):
        # Too large for the back end's own rule, so that LAPACK is called.
        return jnp.linalg.solve(jnp.diag(state.count + 1.0), state.total + float(sys.argv[1]))

events, settings = [], dict(jax.config.values)
jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: events.append(event))
env = jaxcb.make_environment("paper-worst-case")
for policy in ("ucb", Mine()):
    events.clear()
    regret = jaxcb.simulate(policy, env, horizon=200, runs=8).regret.sum()
    print(regret, *(sum(word in name for name in events) for word in ("to_mlir", "end_compile")))
assert settings.items() <= jax.config.values.items()
"""


def in_a_process(prior, **variables):
    """For a built-in and a user's policy: the regret, and the programs lowered and compiled."""
    command = [sys.executable, "-W", "error", "-c", SCRIPT, prior]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return np.array(done.stdout.split(), float).reshape(2, 3)


@pytest.mark.slow
def test_a_new_process_compiles_only_what_was_edited(entries):
    first, again, edited = map(in_a_process, ("1", "1", "30"))
    assert first[:, 2].all() and not again[:, 2].any()
    assert (again[:, 0] == first[:, 0]).all()
    assert again[0, 1] == 0
    assert edited[1, 0] == in_a_process("30", JAXCB_CACHE_MB="0")[1, 0] != first[1, 0]


@pytest.mark.slow
def test_beside_jaxs_own_cache(tmp_path):
    variables = {
        "JAXCB_CACHE_DIR": "",
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    first = in_a_process("1", **variables)
    for path in (ours := list(tmp_path.glob("jaxcb-*/*"))):
        path.unlink()
    assert ours
    for _ in range(2):
        assert (in_a_process("1", **variables)[:, 0] == first[:, 0]).all()
