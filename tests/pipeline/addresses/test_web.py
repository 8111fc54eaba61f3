"""Reading from and exporting to a web server."""

import gc
import json
import logging
import ssl
import subprocess
import sys
from base64 import b64encode

import h5py
import nrrd
import numpy as np
import pytest

import counted
import tomoloom
from scan_files import PATIENT, read, write_nikon, write_slice
from servers.files import WebServer, s3_environment, write_certificate
from tomoloom import InputError
from tomoloom.addresses import downloads
from tomoloom.addresses.address import Address
from tomoloom.experiment.document import with_text_as
from tomoloom.store.exports import Destination
from tomoloom_plugins.read.read import Read

VOLUME = np.random.default_rng(0).random((6, 20, 20), np.float32)
SECRET = "opensesame"


@pytest.fixture
def address(web, monkeypatch):
    monkeypatch.setattr(downloads, "RANGE_BYTES", 2000)
    np.save(web.folder / "part one.npy", VOLUME)
    return f"{web.url}/part%20one.npy"


def image_at(address):
    return read(address, values="image")["image"].values


def steps_for(address):
    return [{"read": {"path": address, "values": "image"}}]


def upload(address, out, content):
    with Destination(out, "step").writing(Address(address)) as draft:
        draft.write_bytes(content)


def test_a_file_comes_in_ranges_and_only_once(web, address):
    size = (web.folder / "part one.npy").stat().st_size
    for _ in range(2):
        np.testing.assert_array_equal(image_at(address), VOLUME)
    assert "bytes=2000-3999" in [headers["Range"] for _, _, headers in web.requests]
    assert web.bytes_sent == size + 2  # each read looks at one byte


@pytest.mark.parametrize("fault", ["drop", "cut", 503])
def test_requests_that_fail_are_repeated(web, address, fault):
    def fails_twice(request):
        alike = [headers for _, _, headers in web.requests if headers["Range"] == request.headers["Range"]]
        return fault if len(alike) <= 2 else None

    web.fault_of = fails_twice
    np.testing.assert_array_equal(image_at(address), VOLUME)


def test_a_download_that_was_given_up_leaves_no_part_behind(web, address):
    web.fault_of = lambda request: "cut" if request.headers["Range"] == "bytes=2000-3999" else None
    with pytest.raises(InputError, match="broke off, in 6 attempts"):
        image_at(address)
    web.fault_of = lambda request: None
    np.testing.assert_array_equal(image_at(address), VOLUME)


@pytest.mark.parametrize(("has_ranges", "has_versions"), [(True, True), (False, True), (False, False)])
def test_a_changed_file_is_read_anew(web, address, has_ranges, has_versions):
    web.has_ranges = has_ranges
    web.has_versions = has_versions
    image_at(address)
    np.save(web.folder / "part one.npy", VOLUME + 1)
    np.testing.assert_array_equal(image_at(address), VOLUME + 1)


def test_a_file_that_changes_on_the_way_is_refused(web, address):
    def change_after_the_first_look(request):
        if len(web.requests) == 2:
            np.save(web.folder / "part one.npy", VOLUME + 1)

    web.fault_of = change_after_the_first_look
    with pytest.raises(InputError, match="changed while it was being read"):
        image_at(address)


def test_the_files_that_hdf5_links_to_come_too(web):
    with h5py.File(web.folder / "frames.h5", "w") as file:
        file["frames"] = VOLUME
    layout = h5py.VirtualLayout(VOLUME.shape, VOLUME.dtype)
    layout[:] = h5py.VirtualSource("frames.h5", "frames", VOLUME.shape)
    with h5py.File(web.folder / "part.h5", "w") as file:
        file.create_virtual_dataset("volume", layout)
    np.testing.assert_array_equal(image_at(f"{web.url}/part.h5"), VOLUME)
    (web.folder / "frames.h5").unlink()
    with pytest.raises(InputError, match=r"frames\.h5, which is missing"):
        image_at(f"{web.url}/part.h5")


@pytest.mark.parametrize(
    ("name", "cause"),
    [("nothing.h5", "does not exist"), ("scan/", "A folder cannot be read"), ("scan/beads.xtekct", "HTTP cannot do")],
)
def test_what_cannot_be_read_is_refused_by_its_cause(web, name, cause):
    write_nikon(web.folder / "scan", np.arange(3.0))
    with pytest.raises(InputError, match=cause):
        read(f"{web.url}/{name}")


def test_a_redirect_is_followed_only_on_the_same_server(web, address):
    web.fault_of = lambda request: 302 if request.path == "/old.npy" else None
    web.moved_to = "/part%20one.npy"
    np.testing.assert_array_equal(image_at(f"{web.url}/old.npy"), VOLUME)
    with WebServer(web.folder).running() as other:
        web.moved_to = f"{other.url}/part%20one.npy?sig={SECRET}"
        with pytest.raises(InputError, match=f"leads on to {other.url}/part%20one.npy: give"):
            image_at(f"{web.url}/old.npy")
    assert other.requests == []


def test_a_new_download_removes_the_copies_that_nothing_uses(web, tmp_path):
    for name in "abc":
        np.save(web.folder / f"{name}.npy", VOLUME)
    in_use = Read(path=f"{web.url}/a.npy", values="image")
    in_use.files()
    Read(path=f"{web.url}/b.npy", values="image").files()
    gc.collect()
    image_at(f"{web.url}/c.npy")
    assert sorted(file.name for file in (tmp_path / "downloads").rglob("*.npy")) == ["a.npy", "c.npy"]


def test_an_upload_is_repeated_and_replaces_only_our_own_file(web, tmp_path):
    web.fault_of = lambda request: "drop" if len(web.requests) % 2 else None
    for content in (b"first", b"second"):
        upload(f"{web.url}/a.csv", tmp_path, content)
        assert (web.folder / "a.csv").read_bytes() == content
    (web.folder / "a.csv").write_bytes(b"edited")
    with pytest.raises(InputError, match="is not as this experiment wrote it"):
        upload(f"{web.url}/a.csv", tmp_path, b"third")
    assert (web.folder / "a.csv").read_bytes() == b"edited"


def test_an_address_that_can_only_be_written_keeps_a_strangers_file(web, tmp_path):
    web.fault_of = lambda request: 403 if request.command == "GET" else None
    upload(f"{web.url}/a.csv", tmp_path / "ours", b"first")
    upload(f"{web.url}/a.csv", tmp_path / "ours", b"second")
    with pytest.raises(InputError, match="is not as this experiment wrote it"):
        upload(f"{web.url}/a.csv", tmp_path / "theirs", b"third")
    assert (web.folder / "a.csv").read_bytes() == b"second"


def test_a_folder_is_not_exported_over_http(web, tmp_path):
    steps = ["phantom", {"export": {"path": f"{web.url}/a.zarr", "variable": "truth"}}]
    with pytest.raises(InputError, match="a folder, which HTTP cannot take"):
        tomoloom.run({"steps": steps}, tmp_path / "out")


@pytest.mark.parametrize(
    "step",
    [
        {"read": "{}"},
        {"read": {"path": "{}"}},
        {"read": {"path": "a.npy", "time_index": "{}"}},
        {"read": {"path": "a.npy", "geometry": {"angles_deg": "{}"}}},
    ],
)
def test_no_message_shows_a_credential(web, tmp_path, step):
    web.fault_of = lambda request: "drop"
    address = f"http://me:{SECRET}@{web.host}/a.npy?sig={SECRET}"
    with pytest.raises(InputError) as refusal:
        tomoloom.run({"steps": [with_text_as(lambda text: text.format(address), step)]}, tmp_path / "out")
    assert SECRET not in str(refusal.value)


def test_a_message_names_the_address_and_not_the_copy(web, tmp_path):
    (web.folder / "a.npy").write_bytes(b"no array")
    with pytest.raises(InputError, match=f"^{web.url}/a.npy: it is damaged"):
        tomoloom.run({"steps": steps_for(f"{web.url}/a.npy")}, tmp_path / "out")


@pytest.mark.slow
def test_a_run_is_cached_until_the_file_or_the_export_changes(web, address, tmp_path):
    def cached():
        steps = [*steps_for(address), {"export": {"path": f"{web.url}/a.nrrd"}}]
        return [step["cached"] for step in tomoloom.run({"steps": steps}, tmp_path / "out").attrs["summary"]["steps"]]

    assert cached() == [False, False]
    assert cached() == [True, True]
    (web.folder / "a.nrrd").unlink()
    assert cached() == [True, False]
    np.save(web.folder / "part one.npy", VOLUME + 1)
    assert cached() == [False, False]
    np.testing.assert_array_equal(nrrd.read(str(web.folder / "a.nrrd"), index_order="C")[0], VOLUME + 1)


@pytest.mark.slow
def test_a_large_scan_that_several_steps_read_in_place_comes_once(web, tmp_path, monkeypatch):
    counted.treat_as_large(monkeypatch)
    scan = web.folder / "scan.h5"
    counted.write(scan)
    remote, local = (
        tomoloom.run({"steps": [{"read": {"path": path}}, *counted.STEPS]}, tmp_path / out)
        for out, path in (("remote", f"{web.url}/scan.h5"), ("local", scan))
    )
    np.testing.assert_array_equal(remote["image"], local["image"])
    np.testing.assert_array_equal(remote["data"], local["data"])
    assert web.bytes_sent == scan.stat().st_size + 1


@pytest.mark.slow
@pytest.mark.parametrize("way", ["file", "setting", "sweep", "variable", "shortcut"])
def test_credentials_reach_the_server_and_nothing_that_is_stored_or_shown(web, cli, tmp_path, monkeypatch, caplog, way):
    caplog.set_level(logging.DEBUG, "urllib3")
    np.save(web.folder / "a.npy", VOLUME)
    login = b64encode(f"me:{SECRET}".encode()).decode()
    web.secret = f"Basic {login}" if way in ("file", "shortcut") else f"sig={SECRET}"
    source, target = (f"http://me:{SECRET}@{web.host}/{name}?sig={SECRET}" for name in ("a.npy", "b.tif"))
    monkeypatch.setenv("SCAN", source)
    path = {"file": source, "variable": "$SCAN"}.get(way, "none.npy")
    experiment = {"steps": [*steps_for(path), {"export": {"path": target}}]}
    if way == "sweep":
        experiment["sweep"] = {"read.path": [source]}
    (tmp_path / "experiment.yaml").write_text(json.dumps(experiment))
    arguments = ["run", "experiment.yaml"]
    if way == "setting":
        arguments += ["--set", f"read.path={source}"]
    if way == "shortcut":
        arguments = ["reconstruct", source, "--set", "read.values=line_integrals"]
        arguments += ["--set", "read.geometry={angles_deg: {stop: 180}, center: 9.5}"]

    status, printed = cli(*arguments, "--out", "out")
    assert status == 0, printed
    stored = [path for folder in ("out", "downloads") for path in (tmp_path / folder).rglob("*")]
    texts = [printed, caplog.text, *map(str, stored)]
    texts += [path.read_text("latin-1") for path in stored if path.is_file()]
    assert not [text for text in texts if SECRET in text or login in text]


@pytest.mark.slow
def test_an_address_that_may_name_a_patient_is_not_stored(web, tmp_path):
    name = PATIENT["PatientID"]
    write_slice(web.folder / f"{name}.dcm", np.zeros((8, 8)), 0, SliceThickness=1)
    tomoloom.run({"steps": [{"read": {"path": f"{web.url}/{name}.dcm"}}]}, tmp_path / "out")
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert [file for file in files if name.encode() in file.read_bytes()] == []


def test_https_needs_a_certificate_that_is_trusted(tmp_path, monkeypatch):
    np.save(tmp_path / "a.npy", VOLUME)
    certificate = write_certificate(tmp_path / "server.pem")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    server = WebServer(tmp_path)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with server.running():
        with pytest.raises(InputError, match="certificate is not trusted"):
            image_at(f"https://{server.host}/a.npy")
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
        np.testing.assert_array_equal(image_at(f"https://{server.host}/a.npy"), VOLUME)


@pytest.mark.slow
def test_local_files_load_no_library_for_addresses(tmp_path):
    np.save(tmp_path / "a.npy", VOLUME)
    code = "import sys; from tomoloom_plugins.read.read import Read; Read(path='a.npy', values='image').files()"
    code += "; assert not {'botocore', 'requests'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_s3_requests_that_fail_are_repeated(web, address, tmp_path, monkeypatch):
    """The web server stands in for S3, whose own server cannot be made to fail."""
    for name, value in s3_environment(web.url, tmp_path).items():
        monkeypatch.setenv(name, value)
    (web.folder / "lab").mkdir()
    np.save(web.folder / "lab/a.npy", VOLUME)

    def is_cut_once(request):
        alike = [headers for _, _, headers in web.requests if headers["Range"] == request.headers["Range"]]
        return "cut" if len(alike) == 1 else None

    web.fault_of = is_cut_once
    np.testing.assert_array_equal(image_at("s3://lab/a.npy"), VOLUME)


@pytest.mark.slow
def test_an_address_that_may_name_a_patient_is_no_label_of_a_sweep(web, tmp_path):
    name = PATIENT["PatientID"]
    for number in (1, 2):
        write_slice(web.folder / f"{name}{number}.dcm", np.eye(8), 0, SliceThickness=1)
    paths = [f"{web.url}/{name}{number}.dcm" for number in (1, 2)]
    tomoloom.run({"steps": ["read"], "sweep": {"read.path": paths}}, tmp_path / "out")
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert len(list((tmp_path / "out").rglob("summary.json"))) == 3
    assert [file for file in files if name.encode() in file.read_bytes() or name in str(file)] == []
