"""Reading from and exporting to SeaweedFS. Each source must give what the same files give on disk."""

import shutil

import boto3
import numpy as np
import pytest
import tifffile
import xarray as xr
from botocore.config import Config

import tomoloom
from scan_files import read, write_bruker, write_nikon, write_slice, write_tiffs, write_vgi, write_waygate
from servers.files import ACCESS_KEY, BUCKET, SECRET_KEY, s3_environment, seaweedfs
from tomoloom import InputError
from tomoloom.addresses.address import Address
from tomoloom.store.exports import Destination

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("seaweedfs"),
    pytest.mark.skipif(not shutil.which("weed"), reason="needs SeaweedFS, which conda-forge has"),
]
IMAGES = np.random.default_rng(0).integers(1000, 30_000, (12, 8, 10), np.uint16)
ANGLES = {"angles_deg": {"stop": 180}}


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    with seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as address:
        yield address


@pytest.fixture
def s3(endpoint, tmp_path, monkeypatch, only_own_servers):
    for name, value in s3_environment(endpoint, tmp_path).items():
        monkeypatch.setenv(name, value)
    client = boto3.Session().client("s3", config=Config(signature_version="s3v4"))
    if not client.list_buckets()["Buckets"]:
        client.create_bucket(Bucket=BUCKET)
    return client


@pytest.fixture
def prefix(tmp_path):
    return tmp_path.name


def put_all(s3, folder, prefix):
    for file in folder.rglob("*"):
        if file.is_file():
            s3.put_object(Bucket=BUCKET, Key=f"{prefix}/{file.relative_to(folder).as_posix()}", Body=file.read_bytes())
    return f"s3://{BUCKET}/{prefix}"


def keys_under(s3, prefix):
    return [item["Key"] for item in s3.list_objects_v2(Bucket=BUCKET, Prefix=prefix).get("Contents", ())]


def assert_same(remote, local):
    assert remote.variables.keys() == local.variables.keys()
    assert remote.facts.keys() == local.facts.keys()
    for name in local.variables:
        xr.testing.assert_identical(remote[name], local[name])


def write_stack(folder):
    write_tiffs(folder / "valve", "valve_{:03}.tif", IMAGES)
    write_tiffs(folder / "flats", "flat_{}.tif", IMAGES[:2] + 30_000)
    (folder / "angles.txt").write_text("\n".join(str(14 * view) for view in range(len(IMAGES))))


def write_two_stacks(folder):
    """The flats may be the other's, so they are not taken."""
    write_stack(folder)
    write_tiffs(folder / "pump", "pump_{:03}.tif", IMAGES)


def write_pages(folder):
    tifffile.imwrite(folder / "valve.tif", IMAGES)
    tifffile.imwrite(folder / "valve_flats.tif", IMAGES[:2] + 30_000)


def write_zarr(folder):
    coordinates = {dim: 0.5 * np.arange(length) for dim, length in zip("zyx", IMAGES.shape, strict=True)}
    xr.Dataset({"image": (("z", "y", "x"), IMAGES)}, coordinates).to_zarr(folder / "a.zarr", consolidated=False)


def write_series(folder):
    (folder / "series").mkdir()
    for z, image in enumerate(IMAGES[:3]):
        write_slice(folder / "series" / f"{z}.dcm", image // 100, z)


SOURCES = {
    "tiff folder": (write_stack, "valve", {}),
    "tiff folder beside another": (write_two_stacks, "valve/", {}),
    "tiff file": (write_pages, "valve.tif", {"geometry": ANGLES}),
    "nikon": (lambda folder: write_nikon(folder, 3.0 * np.arange(6)), "beads.xtekct", {}),
    "bruker": (lambda folder: write_bruker(folder, IMAGES), "beads_.log", {}),
    "waygate": (lambda folder: write_waygate(folder, IMAGES), "", {}),
    "zarr": (write_zarr, "a.zarr", {}),
    "zarr array": (write_zarr, "a.zarr/image", {}),
    "vgi": (lambda folder: write_vgi(folder / "a.vgi", IMAGES), "a.vgi", {}),
    "dicom": (write_series, "series", {}),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_a_source_reads_as_it_does_on_disk(s3, tmp_path, prefix, kind):
    write, name, parameters = SOURCES[kind]
    folder = tmp_path / prefix
    folder.mkdir()
    write(folder)
    address = put_all(s3, folder, prefix)
    assert_same(read(f"{address}/{name}", **parameters), read(folder / name, **parameters))


def test_the_scans_beside_it_are_not_downloaded(s3, tmp_path, prefix):
    write_two_stacks(tmp_path / "scans")
    read(f"{put_all(s3, tmp_path / 'scans', prefix)}/valve")
    assert {file.stat().st_size for file in (tmp_path / "downloads").rglob("pump_*.tif")} == {0}


def test_changed_and_removed_objects_are_noticed(s3, tmp_path, prefix):
    folder = tmp_path / "scans"
    write_stack(folder)
    address = f"{put_all(s3, folder, prefix)}/valve"
    read(address)
    write_tiffs(folder / "valve", "valve_{:03}.tif", IMAGES[::-1])
    write_tiffs(folder / "flats", "flat_{}.tif", IMAGES[2:4] + 30_000)
    put_all(s3, folder, prefix)
    assert_same(read(address), read(folder / "valve"))
    s3.delete_object(Bucket=BUCKET, Key=f"{prefix}/valve/valve_005.tif")
    with pytest.raises(InputError, match=r"valve_005\.tif is missing"):
        read(address)


@pytest.mark.parametrize("name", ["a.ome.zarr", "a.vgi"])
def test_an_export_reads_back_and_is_not_sent_twice(s3, tmp_path, prefix, name):
    address = f"s3://{BUCKET}/{prefix}/{name}"
    steps = [{"phantom": {"size": 16, "slices": 4}}, {"export": {"path": address, "variable": "truth"}}]
    result = tomoloom.run({"steps": steps}, tmp_path / "out")
    np.testing.assert_array_equal(read(address)["image"], result["truth"])
    assert address in result.attrs["summary"]["exports"]
    assert tomoloom.run({"steps": steps}, tmp_path / "out").attrs["summary"]["steps"][-1]["cached"]
    with pytest.raises(InputError, match="is not as this experiment wrote it"):
        tomoloom.run({"steps": steps}, tmp_path / "other")


def test_a_folder_that_is_exported_again_keeps_none_of_the_old_files(s3, tmp_path, prefix):
    for names in (["a", "b"], ["b"]):
        with Destination(tmp_path, "step").writing(Address(f"s3://{BUCKET}/{prefix}/slices")) as draft:
            draft.mkdir()
            for name in names:
                (draft / name).write_text(name)
    assert keys_under(s3, f"{prefix}/") == [f"{prefix}/slices/b"]


def test_a_large_file_goes_up_in_parts_and_comes_back(s3, tmp_path, prefix):
    volume = np.random.default_rng(0).random((20, 512, 512), np.float32)
    address = f"s3://{BUCKET}/{prefix}/a.npy"
    with Destination(tmp_path, "step").writing(Address(address)) as draft:
        np.save(draft, volume)
    np.testing.assert_array_equal(read(address, values="image")["image"], volume)


@pytest.mark.parametrize("place", ["profile", "address", "signature"])
def test_credentials_come_from_the_usual_places(s3, tmp_path, prefix, monkeypatch, place):
    (tmp_path / "scans").mkdir()
    np.save(tmp_path / "scans/a.npy", IMAGES)
    address = f"{put_all(s3, tmp_path / 'scans', prefix)}/a.npy"
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-and-wrong")
    with pytest.raises(InputError, match="access is denied"):
        read(address, values="image")
    if place == "profile":
        keys = f"aws_access_key_id = {ACCESS_KEY}\naws_secret_access_key = {SECRET_KEY}"
        (tmp_path / "credentials").write_text(f"[default]\n{keys}")
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
        monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    elif place == "address":
        address = address.replace("//", f"//{ACCESS_KEY}:{SECRET_KEY}@")
    else:
        address = s3.generate_presigned_url("get_object", {"Bucket": BUCKET, "Key": f"{prefix}/a.npy"})
    np.testing.assert_array_equal(read(address, values="image")["image"], IMAGES)


@pytest.mark.parametrize(("address", "cause"), [("s3://none/a.h5", "no bucket"), (f"s3://{BUCKET}/a.h5", "not exist")])
def test_what_is_not_there_is_refused(s3, address, cause):
    with pytest.raises(InputError, match=cause):
        read(address)
