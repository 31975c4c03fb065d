"""The memory guard under the cgroups that schedulers and containers set up."""

import psutil
import pytest

from jaxcb._core import memory
from jaxcb._core.errors import InputError

LIMIT = 300_000_000
JOB = "system.slice/slurmstepd.scope/job_7"
V1_JOB = "slurm/uid_1000/job_7"
V1_UNLIMITED = 9223372036854771712


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    def lay_out(own, files):
        for name, content in files.items():
            (tmp_path / "fs" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "fs" / name).write_text(f"{content}\n")
        if own is not None:
            (tmp_path / "own").write_text(own)

    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path / "fs")
    return lay_out


@pytest.mark.parametrize(
    ("own", "files"),
    [
        (
            f"0::/{JOB}/step_batch/user/task_0\n",
            {
                f"{JOB}/step_batch/user/task_0/memory.max": "max",
                f"{JOB}/step_batch/user/memory.max": 2 * LIMIT,
                f"{JOB}/memory.max": LIMIT,
                "system.slice/slurmstepd.scope/job_8/memory.max": 1000,
            },
        ),
        ("0::/a:b/c\n", {"a:b/c/memory.max": LIMIT, "a:b/memory.max": 2 * LIMIT}),
        (
            f"5:cpu,cpuacct:/other\n4:hugetlb,memory:/{V1_JOB}/step_0\n0::/\n",
            {
                f"memory/{V1_JOB}/step_0/memory.limit_in_bytes": V1_UNLIMITED,
                f"memory/{V1_JOB}/memory.limit_in_bytes": LIMIT,
                "memory/other/memory.limit_in_bytes": 1000,
            },
        ),
        ("4:memory:/docker/3f2a\n", {"memory/memory.limit_in_bytes": LIMIT}),
        ("0::/\n", {"memory.max": LIMIT}),
        (None, {"memory.max": LIMIT}),
    ],
    ids=["slurm v2", "own group", "slurm v1", "docker v1", "docker v2", "no proc"],
)
def test_the_tightest_limit_above_the_process_counts(cgroups, own, files):
    cgroups(own, files)
    assert memory.total_memory() == LIMIT
    with pytest.raises(InputError, match=r"400.0 MB of memory, and there is 300.0 MB"):
        memory.require_memory(400_000_000, "this", "ask for less")


def test_without_a_limit_there_is_the_machine(cgroups):
    cgroups("0::/user.slice\n", {"user.slice/memory.max": "max"})
    assert memory.total_memory() == psutil.virtual_memory().total
