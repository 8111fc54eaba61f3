"""Half a copy gets no verdict."""

import pytest

from scan_files import write_tiffs
from watched import VOLUMES, experiment, part


@pytest.mark.parametrize(
    ("read", "is_refused"),
    [
        ({"values": "image"}, True),
        ({"geometry": {"angles_deg": {"stop": 180}}}, True),
        ({"geometry": {"angles_deg": {"stop": 180, "count": 16}}}, False),
        ({"geometry": {"angles_deg": list(range(0, 176, 11))}}, False),
    ],
)
def test_a_stack_gets_no_verdict_unless_something_counts_its_images(read, is_refused, cli, tmp_path):
    reconstruction = ["fbp"] if "geometry" in read else []
    steps = [{"read": {"values": "line_integrals", **read}}, *reconstruction, *VOLUMES[1:]]
    file = experiment(tmp_path, "line", steps, "*")
    write_tiffs(tmp_path / "in/a", "{}.tif", part())
    assert ("has 16 images, but nothing says that those are all" in cli("check", file)[1]) == is_refused
    assert cli("check", file, "--set", "watch.images=16")[0] == 0
    assert "has 16 images, but `watch.images` is 20" in cli("check", file, "--set", "watch.images=20")[1]


def test_a_copy_that_stalls_after_its_first_slice_gets_no_verdict(cli, tmp_path):
    file = experiment(tmp_path, "line", VOLUMES, "*")
    write_tiffs(tmp_path / "in/a", "{}.tif", part()[:1])
    assert "nothing says that those are all" in cli("check", file)[1]
