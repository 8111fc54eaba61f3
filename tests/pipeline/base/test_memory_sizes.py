"""How much memory there is, and sizes as people write them."""

import pytest

from tomoloom import InputError
from tomoloom.base import memory


@pytest.mark.parametrize(
    ("text", "count"), [("2GB", 2 * 10**9), (" 1.5 gib ", 3 * 2**29), ("500M", 500 * 10**6), (4096, 4096), ("7b", 7)]
)
def test_sizes_are_read(text, count):
    assert memory.parse_memory(text) == count


@pytest.mark.parametrize("text", ["", "GB", "2,5GB", "-1GB", "2PB"])
def test_what_is_no_size_is_refused(text):
    with pytest.raises(InputError, match="write it like 2GB"):
        memory.parse_memory(text)


@pytest.mark.parametrize(("count", "text"), [(0, "0 B"), (999, "999 B"), (1000, "1 KB"), (1_234_567_890, "1.23 GB")])
def test_sizes_are_written(count, text):
    assert memory.size_text(count) == text


def test_a_size_that_rounds_up_takes_the_next_unit():
    assert memory.size_text(999_700_000) == "1 GB"


@pytest.mark.parametrize(
    ("groups", "files", "limit"),
    [
        ("0::/slice/job", {"slice/memory.max": "4000", "slice/job/memory.max": "max"}, 4000),
        ("0::/", {"memory.max": "3000", "memory.high": "2000"}, 2000),
        ("5:cpu:/a\n4:memory:/docker/id", {"memory/memory.limit_in_bytes": "1000"}, 1000),
    ],
)
def test_the_limit_of_a_job_or_container_is_found(groups, files, limit, tmp_path):
    for name, text in {"groups": groups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert min(memory._cgroup_limits(tmp_path / "groups", tmp_path)) == limit
