"""The reader that docs/plugins.md shows, run to a reconstruction."""

import re
from pathlib import Path

import beads
import scan_files


def test_the_guides_reader_gives_the_beads(tmp_path, register):
    blocks = re.findall(r"```python\n(.*?)```", Path("docs/plugins.md").read_text("utf-8"), re.S)
    (example,) = (code for code in blocks if "(Reader)" in code)
    names = {"__name__": "example"}
    exec(example, names)
    register(names["BenchReader"])

    counts = scan_files.parallel_counts()
    header = f"{' '.join(map(str, counts.shape))} 1.0 {scan_files.WHITE}\n"
    (tmp_path / "beads.bench").write_bytes(header.encode() + counts.astype("<u2").tobytes())
    beads.check(scan_files.run(tmp_path, tmp_path / "beads.bench", "normalize", "fbp").image)
