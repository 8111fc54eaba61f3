"""Simulation, corrections and export."""

from stages import Peer, Trial, case


def scan(large, **faults):
    columns, rows, views = (1101, 75, 901) if large else (331, 61, 301)
    phantom = {"phantom": {"kind": "ellipsoids", "size": columns - 101, "slices": rows, "voxel_mm": 20 / columns}}
    geometry = {"angles_deg": {"stop": 180, "count": views}, "detector": {"columns": columns, "rows": rows}}
    return f"{views}x{rows}x{columns}", [phantom, {"scan": {"geometry": geometry, **faults}}]


@case("crop", simple=True)
def crop(folder, large):
    size, before = scan(large)
    return Trial(size, {"crop": {"columns": [7, 311]}}, before)


@case("bin", simple=True)
def bin(folder, large):
    def local_means(data):
        from skimage.transform import downscale_local_mean

        return downscale_local_mean(data[:, :-1, :-1], (1, 2, 2))

    size, before = scan(large)
    return Trial(size, "bin", before, Peer("scikit-image", local_means))
