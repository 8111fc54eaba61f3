import numpy as np
import pytest

from tomoloom.store.checkpoints import Checkpoints


@pytest.mark.parametrize("file", ["*/*/c.2.0.0", "content.json"])
def test_a_damaged_checkpoint_counts_as_none(file, tmp_path):
    image = np.random.default_rng(0).normal(size=(21, 7, 5)).astype(np.float32)
    saved = Checkpoints(tmp_path)
    saved.save("solver", {"f": image, "trust": 0.625})
    assert np.array_equal(saved.load("solver")["f"], image)
    path = next(tmp_path.glob(f"solver/{file}"))
    content = bytearray(path.read_bytes())
    content[max(content.find(b"0.625") + 2, 0)] ^= 1
    path.write_bytes(content)
    assert saved.load("solver") is None
