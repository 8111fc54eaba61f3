"""A mesh is read as the solid that it means, or refused with the cause."""

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

from tomoloom import InputError
from tomoloom.meshes import Mesh, load_mesh, mended

BOX = trimesh.creation.box((2, 3, 4))
BALL = trimesh.creation.icosphere(3, 0.8)


def joined(*parts):
    whole = trimesh.util.concatenate(parts)
    return mended(np.array(whole.vertices), np.array(whole.faces))


def saved(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("box.stl", BOX.export(file_type="stl")),
        ("padded.STL", b"solid".ljust(80) + BOX.export(file_type="stl")[80:] + b"\0\0"),
        ("text.stl", BOX.export(file_type="stl_ascii")),
        ("windows.stl", BOX.export(file_type="stl_ascii").upper().replace("\n", "\r\n").encode("utf-16")),
        ("box.obj", BOX.export(file_type="obj")),
        ("tabs.obj", "\ufeffmtllib none.mtl\n" + BOX.export(file_type="obj").replace(" ", "\t").replace("\n", "\n ")),
        ("box.ply", BOX.export(file_type="ply")),
        ("text.ply", BOX.export(file_type="ply", encoding="ascii")),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_every_format_gives_the_same_solid(tmp_path, name, content):
    mesh = load_mesh(saved(tmp_path, name, content))
    assert mesh.volume == pytest.approx(24)
    assert len(mesh.vertices) == 8
    assert mesh.repairs == ()


def test_a_unit_scales_it(tmp_path):
    assert load_mesh(saved(tmp_path, "box.stl", BOX.export(file_type="stl")), "in").bounds[1, 0] == pytest.approx(25.4)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("none.stl", b"", "empty"),
        ("none.stl", bytes(84), "no triangles"),
        ("none.stl", "solid a\nendsolid a\n", "no triangles"),
        ("cloud.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\n", "no triangles"),
        ("sheet.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n", "no volume"),
        ("nan.obj", "v nan 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n", "not numbers"),
        ("comma.obj", BOX.export(file_type="obj").replace(".", ","), "commas"),
        ("cut.stl", BOX.export(file_type="stl")[:-60], "cut short"),
        ("huge.stl", bytes(80) + (6_000_000).to_bytes(4, "little"), "limit is 5,000,000"),
        ("huge.ply", "ply\nformat binary_little_endian 1.0\nelement face 6000000\n", "limit is 5,000,000"),
        ("bowl.stl", BALL.submesh([BALL.triangles_center[:, 2] < 0.4])[0].export(file_type="stl"), "is open"),
        ("part.step", "ISO-10303-21;", "STL, OBJ or PLY"),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        load_mesh(saved(tmp_path, name, content))


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.floats(0, 1))
def test_turned_repeated_missing_and_loose_triangles_are_mended(seed, share):
    random = np.random.default_rng(seed)
    triangles = np.array(BALL.triangles)
    is_turned = random.random(len(triangles)) < share
    triangles[is_turned] = triangles[is_turned, ::-1]
    triangles = np.concatenate([triangles[1:], triangles[5:8]])
    corners = triangles.reshape(-1, 3) + random.normal(0, 1e-6, (3 * len(triangles), 3))
    mesh = mended(corners, np.arange(len(corners)).reshape(-1, 3))
    assert mesh.volume == pytest.approx(BALL.volume, rel=1e-4)
    assert trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).is_volume


@pytest.mark.parametrize("turn_box", [False, True])
@pytest.mark.parametrize("turn_ball", [False, True])
def test_a_shell_within_a_body_is_a_cavity(turn_box, turn_ball):
    box = trimesh.Trimesh(BOX.vertices, BOX.faces[:, ::-1]) if turn_box else BOX
    ball = trimesh.Trimesh(BALL.vertices, BALL.faces[:, ::-1]) if turn_ball else BALL
    assert joined(box, ball).volume == pytest.approx(24 - BALL.volume)


def test_bodies_that_overlap_are_united():
    mesh = joined(BOX, BOX.copy().apply_translation((1, 0, 0)))
    assert mesh.volume == pytest.approx(36)
    assert mesh.areas.sum() == pytest.approx(66)


def test_points_in_line_with_edges_and_corners_are_told_right():
    mesh = joined(trimesh.creation.box((2, 2, 2)).subdivide())
    points = np.array([(x, y, z) for x in (-3, 0.5, 3) for y in (-0.5, 0, 0.5) for z in (-0.5, 0, 0.5)])
    assert mesh.contains(points).tolist() == (points[:, 0] == 0.5).tolist()


def test_a_mirror_image_faces_outward():
    assert Mesh(np.array(BOX.vertices), np.array(BOX.faces)).moved(np.diag([-1.0, 1, 1, 1])).volume == pytest.approx(24)
