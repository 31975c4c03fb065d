"""A real Dask cluster of worker processes, which can see neither the spec nor the user's code."""

import contextlib
import logging
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import jaxcb
from jaxcb import sweeps
from jaxcb.sweeps import _cluster, _folder

from .support import ENVIRONMENT, play, pretend_an_upgrade, spec, summary_of, write_policy

distributed = pytest.importorskip("distributed")


ROOT = Path(__file__).parents[2]


@pytest.fixture
def cluster(tmp_path_factory):
    """A scheduler with no workers."""
    with distributed.LocalCluster(
        n_workers=0,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL,
        local_directory=str(tmp_path_factory.mktemp("scheduler")),
    ) as started:
        yield started


@pytest.fixture
def start_workers(cluster, tmp_path_factory):
    """Starts workers by the manual's command, and gives a client."""
    manual = (ROOT / "docs" / "sweeps.md").read_text(encoding="utf-8")
    (flags,) = re.findall(r"^dask worker tcp://\S+([^#\n]*)", manual, re.MULTILINE)
    command = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address, *flags.split()]
    command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    settings = os.environ | {"PYTHONPATH": str(ROOT)}

    def start(count, *more):
        for _ in range(count):
            folder = tmp_path_factory.mktemp("worker")
            full = [*command, "--local-directory", folder, *more]
            worker = stack.enter_context(subprocess.Popen(full, cwd=folder, env=settings))
            stack.callback(worker.terminate)
        client.wait_for_workers(count, timeout=120)
        return client

    with contextlib.ExitStack() as stack:
        client = stack.enter_context(distributed.Client(cluster, set_as_default=False))
        yield start


@pytest.mark.slow
def test_checkpoints_come_home_and_a_killed_worker_changes_nothing(
    tmp_path, cluster, start_workers, small_pieces, monkeypatch
):
    """One test for both, since each worker takes seconds to compile."""
    client = start_workers(2)
    pids, workers = client.run(os.getpid), cluster.scheduler.workers
    assert {each.memory_limit for each in workers.values()} == {distributed.system.MEMORY_LIMIT}
    path = write_policy(tmp_path, "shipped")
    jaxcb.save_environment(jaxcb.make_environment(ENVIRONMENT), tmp_path / "env.json")
    extra = '\n[[environments]]\nfile = "env.json"\nruns = 32\nhorizons = [20000]\n'
    # A call reads the regret at most 128 times, so these runs pause however fast they are.
    usual = re.sub(r"curve_points = \d+\n", "", path.read_text())
    path.write_text("curve_points = 200\n" + usual + extra)
    play(path, tmp_path / "local")
    save, saved, killed = _folder.Folder.save_checkpoint, [], []
    monkeypatch.setattr(_folder.Folder, "save_checkpoint", lambda *a: saved.append(save(*a)))
    monkeypatch.setattr(_cluster, "_SECONDS_PER_TURN", 0)

    def kill_midway(done, total):
        # The spec has been read by now, and a worker that looked for its files would fail.
        (tmp_path / "env.json").unlink(missing_ok=True)
        busy = [each for each in list(workers.values()) if each.processing]
        if done > total / 4 and busy and not killed:
            killed.append((pids[busy[0].address], done / total))
            psutil.Process(killed[0][0]).kill()

    play(path, tmp_path / "cluster", scheduler=cluster.scheduler_address, progress=kill_midway)
    assert killed[0][1] < 1
    assert saved
    assert summary_of(tmp_path / "cluster") == summary_of(tmp_path / "local")
    client.wait_for_workers(2)
    assert not any(client.run(lambda: "shipped" in __import__("sys").modules).values())
    jaxcb.save_environment(jaxcb.make_environment(ENVIRONMENT), tmp_path / "env.json")
    assert play(path, tmp_path / "cluster", scheduler=client)[1] == 0
    assert client.status == "running"
    # The workers also replay the stored runs, after an upgrade.
    pretend_an_upgrade(tmp_path / "cluster")
    assert play(path, tmp_path / "cluster", scheduler=client)[1] == 0


@pytest.mark.slow
def test_a_worker_gets_two_pieces_at_a_time_and_a_low_memory_limit_is_named(start_workers):
    client = start_workers(1, "--nthreads", "8", "--memory-limit", "1GB")
    with _cluster.Cluster(client, 10**9) as workers:
        with pytest.warns(RuntimeWarning, match="limited to 1.0 GB.*--memory-limit"):
            assert workers.has_room([1.0])
        assert not workers.has_room([1.0, 1.0])


@pytest.mark.parametrize("scheduler", ["", 8786])
def test_something_that_is_no_address(tmp_path, scheduler):
    with pytest.raises(jaxcb.InputError, match="scheduler must be an address"):
        sweeps.run(spec(), tmp_path, scheduler=scheduler)


def test_a_scheduler_that_is_not_there(tmp_path, monkeypatch):
    monkeypatch.setattr(_cluster, "_SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(jaxcb.InputError, match=f"cannot reach a Dask scheduler at {address}"):
            sweeps.run(spec(), tmp_path / "out", scheduler=address)
        monkeypatch.setitem(sys.modules, "distributed", None)
        with pytest.raises(jaxcb.InputError, match=r'needs Dask.*pip install "\.\[dask\]"'):
            sweeps.run(spec(), tmp_path / "out", scheduler=address)
    assert not (tmp_path / "out").exists()
