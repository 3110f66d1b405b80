"""The memory limits of control groups, in made-up trees of /proc and /sys."""

from functools import partial

import pytest
from helpers.cluster import fit, loopback_client

from dask_apm.engine import choose_runner, memory
from dask_apm.engine.memory import group_limit
from dask_apm.errors import TooLargeError

GB = 10**9
OTHER = "22 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n"
V2 = "30 22 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = (
    "31 22 0:27 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
    "32 22 0:28 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
    "33 22 0:29 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
)
STEP, STEP_V1 = "0::/job/step/task\n", "5:cpu,cpuacct:/other\n4:memory:/job/step\n0::/\n"
LIMIT_V1, NONE_V1 = "memory.limit_in_bytes", 9223372036854771712


def make_tree(root, groups, mounts, limits):
    files = {f"sys/fs/cgroup/{name}": f"{size}\n" for name, size in limits.items()}
    files |= {"proc/self/cgroup": groups, "proc/self/mountinfo": OTHER + mounts}
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.mark.parametrize(
    ("groups", "mounts", "limits"),
    [
        (STEP, V2, {"job/step/task/memory.max": GB, "job/memory.max": 2 * GB}),
        (STEP, V2, {"job/step/task/memory.max": "max", "job/memory.max": GB, "b/memory.max": 5}),
        (STEP, V2, {"job/memory.max": 2 * GB, "job/memory.high": GB, "job/memory.low": 5}),
        ("0::/\n", V2, {"memory.max": GB}),
        (STEP_V1, V1, {f"memory/job/step/{LIMIT_V1}": GB, f"memory/other/{LIMIT_V1}": 5}),
        (STEP_V1, V1, {f"memory/job/step/{LIMIT_V1}": NONE_V1, f"memory/job/{LIMIT_V1}": GB}),
        (
            "4:memory:/pod a:1/step\n",
            V1.replace("0:28 /", r"0:28 /pod\040a:1"),
            {f"memory/step/{LIMIT_V1}": GB},
        ),
    ],
    ids=["own", "above", "high", "container", "v1 own", "v1 above", "v1 container"],
)
def test_the_smallest_limit_counts(groups, mounts, limits, tmp_path):
    assert group_limit(make_tree(tmp_path, groups, mounts, limits)).size == GB


@pytest.mark.parametrize(
    ("groups", "mounts", "limits"),
    [
        (STEP, V2, {"job/memory.max": "max"}),
        (STEP_V1, V1, {f"memory/job/{LIMIT_V1}": NONE_V1}),
        ("0::/../outside\n", V2, {"memory.max": GB}),
        (STEP, "", {"job/memory.max": GB}),
        ("nonsense", V2, {}),
    ],
)
def test_no_limit(groups, mounts, limits, tmp_path):
    assert group_limit(tmp_path) is None  # As on another system than Linux.
    assert group_limit(make_tree(tmp_path, groups, mounts, limits)) is None


def test_a_fit_too_large_for_its_job_is_refused(corpus, tmp_path, monkeypatch):
    tree = make_tree(tmp_path, STEP, V2, {"job/memory.max": 450 * 10**6})
    monkeypatch.setattr(memory, "group_limit", partial(group_limit, tree))
    with pytest.raises(TooLargeError, match="this machine has 450MB"):
        fit(corpus)


@pytest.mark.slow
def test_workers_are_held_to_their_groups(tmp_path):
    def move(root):
        unmoved = getattr(memory.group_limit, "func", memory.group_limit)
        memory.group_limit = partial(unmoved, root)

    def tree(name, size):
        return make_tree(tmp_path / name, STEP, V2, {"job/memory.max": size})

    def limit():
        return choose_runner(client).resources().limit

    with loopback_client(memory_limit="2GB") as client:
        client.run(move, tree("large", 9 * GB))
        assert limit() == 2 * GB
        client.run(move, tree("shared", 3 * GB))
        assert limit() == 1.5 * GB
        for number, (address, worker) in enumerate(client.cluster.scheduler.workers.items()):
            client.run(move, tree(f"worker{number}", 3 * GB), workers=[address])
            worker.memory_limit = 0  # As with `--memory-limit 0`.
        assert limit() == 3 * GB
