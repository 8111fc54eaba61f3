"""DICOM and DICONDE, written with pydicom and SimpleITK."""

import json

import imagecodecs
import numpy as np
import pydicom
import pytest
import SimpleITK
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

import tomoloom
from scan_files import PATIENT, SERIES, read, run, write_slice
from tomoloom import InputError
from tomoloom.experiment.recipe import Recipe
from tomoloom.experiment.sweep import expand
from tomoloom.formats import alias_of, open_path
from tomoloom_plugins.read.read import Read

VOLUME = np.random.default_rng(0).integers(-500, 1500, (6, 7, 8)).astype(np.int16)


def check(image, values=VOLUME, voxel_mm=(2.0, 0.5, 0.25)):
    np.testing.assert_array_equal(image, values)
    assert [image[dim].attrs["spacing"] for dim in "zyx"] == pytest.approx(voxel_mm)
    assert image.x.attrs["units"] == "mm"


def write_series(folder, suffix=".dcm", order=1, x=1, y=1):
    for number, z in enumerate(range(len(VOLUME))[::order]):
        tags = {"ImageOrientationPatient": [x, 0, 0, 0, y, 0], "InstanceNumber": number}
        write_slice(folder / f"IM{number}{suffix}", VOLUME[z, ::y, ::x], 2.0 * z, **tags)
    return folder


@pytest.mark.parametrize(
    ("suffix", "order", "x", "y"), [(".dcm", 1, 1, 1), (".dcm.gz", -1, 1, 1), ("", -1, -1, -1), (".IMG", 1, 1, -1)]
)
def test_dicom_in_any_order_and_orientation_has_the_same_handedness(tmp_path, suffix, order, x, y):
    image = read(write_series(tmp_path / "series", suffix, order, x, y))["image"]
    check(image)
    assert image.attrs["units"] == "HU"


def test_dicom_padding_becomes_air(tmp_path):
    write_slice(tmp_path / "one.dcm", np.array([[-2000, 4000, 40]]), 0, PixelPaddingValue=10_000)
    np.testing.assert_array_equal(open_path(tmp_path / "one.dcm").frames.read(), [[[-1024, -1024, 40]]])


@pytest.mark.parametrize(
    ("z", "tags", "message"),
    [
        (12, {"SeriesInstanceUID": "1.2.3"}, "2 series"),
        (16, {}, "IM5.dcm and odd.dcm are 6 mm apart, and most are 2 mm"),
        (4, {}, "IM2.dcm and odd.dcm lie at the same position"),
        (12, {"Rows": 5}, "odd.dcm is 5 x 8, but the others are 7 x 8"),
        (12, {"Rows": 50}, "odd.dcm is truncated"),
        (12, {"ImagePositionPatient": [0, 3, 12]}, "tilted gantry"),
    ],
)
def test_a_faulty_series_is_explained_without_identifiers(tmp_path, z, tags, message):
    write_slice(write_series(tmp_path) / "odd.dcm", VOLUME[0], z, **tags)
    with pytest.raises(InputError, match=message) as failure:
        open_path(tmp_path)
    assert not any(secret in str(failure.value) for secret in (*PATIENT.values(), SERIES))


def patients_folder(parent, name="ZEBEDEE_QUIXOTE_MRN77441"):
    (parent / name).mkdir()
    return write_series(parent / name / "CT", suffix=f".{SERIES}.dcm")


def assert_anonymous(out, printed):
    files = list(out.rglob("*"))
    written = b"".join(file.read_bytes() for file in files if file.is_file())
    shown = written.lower() + f"{printed} {files}".lower().encode()
    assert b"HU" in written
    assert [secret for secret in (*PATIENT.values(), "Zebedee", SERIES) if secret.lower().encode() in shown] == []


def test_no_patient_identifier_reaches_the_result_which_can_still_be_repeated(cli, tmp_path, monkeypatch):
    series = patients_folder(tmp_path)
    steps = [{"read": {"path": str(series.relative_to(tmp_path))}}, "threshold", {"export": {"format": "nifti"}}]
    (tmp_path / "a.yaml").write_text(json.dumps({"steps": steps}))
    status, printed = cli("run", "a.yaml", "--out", "out")
    assert status == 0
    assert_anonymous(tmp_path / "out", printed)
    assert "may name a patient" in " ".join(cli("run", "out")[1].split())
    monkeypatch.setenv(alias_of(series), str(series))
    assert cli("run", "out")[0] == 0


@pytest.mark.parametrize("choices", ["*/CT", ["ZEBEDEE_1/CT", "ZEBEDEE_2/CT"]], ids=["pattern", "list"])
def test_no_patient_identifier_reaches_a_sweep_nor_its_failures(cli, tmp_path, choices):
    patients_folder(tmp_path, "ZEBEDEE_1")
    broken = sorted(patients_folder(tmp_path, "ZEBEDEE_2").iterdir())[2]
    edited(broken, lambda image: image.compress(uid.RLELossless))
    edited(broken, lambda image: setattr(image, "PixelData", encapsulate([bytes(64)])))
    (tmp_path / "a.yaml").write_text(json.dumps({"steps": ["read"], "sweep": {"read.path": choices}}))
    _, printed = cli("run", "a.yaml", "--out", "out")
    assert "file 3 of 6 by name is truncated or damaged" in (tmp_path / "out/summary.json").read_text()
    assert_anonymous(tmp_path / "out", printed)


def test_a_sweep_still_tells_which_files_share_a_folder(tmp_path):
    for name in "AB":
        patients_folder(tmp_path, name)
    sweep = expand(Recipe({"steps": ["read"], "sweep": {"read.path": str(tmp_path / "*/CT/*")}}))
    assert [label.partition("/DICOM_")[0] for label in sweep.axes["read.path"]] == ["folder 1"] * 6 + ["folder 2"] * 6


def test_the_path_of_a_part_is_not_hidden(tmp_path):
    assert alias_of(one_slice(tmp_path, SoftwareVersions="DICONDE15")) is None


def test_a_dicom_series_as_a_phantom(tmp_path):
    phantom = {"path": str(write_series(tmp_path / "series"))}
    truth = tomoloom.run({"steps": [{"phantom": phantom}]}, tmp_path / "out").truth
    np.testing.assert_allclose(truth, 0.02 * (1 + VOLUME / 1000), rtol=1e-5)


@pytest.mark.parametrize("signed", [0, 1])
@pytest.mark.parametrize("syntax", ["ImplicitVRLittleEndian", "ExplicitVRLittleEndian", "RLELossless"])
def test_dicom_with_unused_bits_is_read_as_pydicom_reads_it(tmp_path, syntax, signed):
    write_slice(path := tmp_path / "one.dcm", 9 * VOLUME[0], 0, BitsStored=12, HighBit=11, PixelRepresentation=signed)
    image = pydicom.dcmread(path)
    if syntax == "RLELossless":
        image.compress(pydicom.uid.RLELossless, image.pixel_array)
    image.file_meta.TransferSyntaxUID = getattr(pydicom.uid, syntax)
    image.save_as(path)
    expected = np.maximum(pydicom.dcmread(path).pixel_array / 2 - 1000, -1024)
    np.testing.assert_array_equal(open_path(path).frames.read()[0], expected)


def test_a_correction_after_a_volume_is_explained(tmp_path):
    with pytest.raises(InputError, match="already reconstructed"):
        run(tmp_path, write_series(tmp_path / "series"), "normalize")


def edited(path, change):
    image = pydicom.dcmread(path)
    change(image)
    image.save_as(path)


def one_slice(folder, values=VOLUME[0], **tags):
    write_slice(folder / "one.dcm", values, 0, **{"SliceThickness": 2, **tags})
    return folder / "one.dcm"


@pytest.mark.parametrize("tags", [{"RescaleType": "US"}, {"SoftwareVersions": ["DICONDE15", "2.1"]}], ids=str)
def test_values_that_are_not_in_hu_are_not_clipped(tmp_path, tags):
    image = read(one_slice(tmp_path, np.array([[-9000, -1500, 40]]), **tags))["image"]
    assert image.values.tolist() == [[[-9000, -1500, 40]]]
    assert image.attrs["units"] == ""


def test_a_coronal_series_is_turned_to_the_patients_axes(tmp_path):
    for y in range(VOLUME.shape[1]):
        place = {"ImagePositionPatient": [4, 0.5 * y - 3, 30], "ImageOrientationPatient": [1, 0, 0, 0, 0, -1]}
        write_slice(tmp_path / f"{y}.dcm", VOLUME[::-1, y], 0, PixelSpacing=[2, 0.25], **place)
    image = read(tmp_path, thickness=4)["image"]
    check(image)
    assert [float(image[dim][0]) for dim in "zyx"] == [20, -3, 4]


def test_monochrome1_is_inverted_as_itk_does(tmp_path):
    path = one_slice(tmp_path, PhotometricInterpretation="MONOCHROME1", PixelRepresentation=0, RescaleSlope=1)
    np.testing.assert_array_equal(read(path)["image"], SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path)))


def test_a_high_bit_above_the_stored_ones_shifts_them(tmp_path):
    path = one_slice(tmp_path, BitsStored=12, HighBit=15, RescaleSlope=1, RescaleIntercept=0)
    edited(path, lambda image: setattr(image, "PixelData", ((VOLUME[0] << 4) + 5).tobytes()))
    np.testing.assert_array_equal(read(path)["image"][0], VOLUME[0])


@pytest.mark.parametrize(
    ("tags", "field"),
    [
        ({"ModalityLUTSequence": [Dataset()]}, "ModalityLUTSequence"),
        ({"PhotometricInterpretation": "MONOCHROME1", "RescaleType": "HU"}, "MONOCHROME1"),
        ({"PixelSpacing": None}, "PixelSpacing"),
        ({"SliceThickness": None}, "SpacingBetweenSlices"),
    ],
)
def test_what_cannot_be_applied_is_refused_by_its_name(tmp_path, tags, field):
    with pytest.raises(InputError, match=field):
        read(one_slice(tmp_path, **tags))


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (uid.JPEGLosslessSV1, imagecodecs.ljpeg_encode),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        (uid.JPEG2000Lossless, lambda values: imagecodecs.jpeg2k_encode(values, codecformat="j2k", reversible=True)),
    ],
    ids=["JPEG Lossless", "JPEG-LS", "JPEG 2000"],
)
def test_compressed_series(tmp_path, syntax, encode):
    def compress(image):
        image.PixelData = encapsulate([encode(image.pixel_array.astype(np.uint16))])
        image["PixelData"].VR = "OB"
        image.PixelRepresentation = 0
        image.file_meta.TransferSyntaxUID = syntax

    for path in write_series(tmp_path).iterdir():
        edited(path, compress)
    check(read(tmp_path)["image"])


def test_a_deflated_series(tmp_path):
    for path in write_series(tmp_path).iterdir():
        edited(path, lambda image: setattr(image.file_meta, "TransferSyntaxUID", uid.DeflatedExplicitVRLittleEndian))
    check(read(tmp_path)["image"])


@pytest.mark.parametrize("is_compressed", [False, True])
def test_an_enhanced_file_of_many_frames(tmp_path, is_compressed):
    values = (VOLUME + 500).astype(np.uint16)
    source = SimpleITK.GetImageFromArray(values)
    source.SetSpacing((0.25, 0.5, 2))
    source.SetOrigin((1, 2, 3))
    source.SetMetaData("0008|0016", uid.EnhancedCTImageStorage)
    source.SetMetaData("0008|0060", "CT")
    SimpleITK.WriteImage(source, tmp_path / "all.dcm")
    if is_compressed:
        edited(tmp_path / "all.dcm", lambda image: image.compress(uid.RLELossless))
    assert "PerFrameFunctionalGroupsSequence" in pydicom.dcmread(tmp_path / "all.dcm")
    image = read(tmp_path / "all.dcm", thickness=4)["image"]
    check(image, values)
    assert [float(image[dim][0]) for dim in "xyz"] == [1, 2, 3]


def test_files_without_a_preamble_or_a_suffix(tmp_path):
    for path in list(write_series(tmp_path, suffix="").iterdir()):
        image = pydicom.dcmread(path)
        image.preamble = None
        del image.file_meta
        image.save_as(path, implicit_vr=True, little_endian=True)
    assert b"DICM" not in path.read_bytes()
    check(read(tmp_path)["image"])


def test_a_localizer_and_dose_reports_are_passed_over(tmp_path):
    slices = sorted(write_series(tmp_path).iterdir())
    write_slice(tmp_path / "scout.dcm", VOLUME[0, :3], 0, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    write_slice(tmp_path / "dose.dcm", VOLUME[0, :3], 0, SeriesInstanceUID="1.2.9", ImagePositionPatient=None)
    report = Dataset()
    report.update({"SOPClassUID": uid.XRayRadiationDoseSRStorage, "SOPInstanceUID": "1.2.8", "Modality": "SR"})
    report.save_as(tmp_path / "report.dcm", implicit_vr=True, enforce_file_format=True)
    check(read(tmp_path)["image"])
    assert Read(path=tmp_path).files() == slices


def test_one_of_several_series_is_chosen_by_its_number(tmp_path):
    for z, image in enumerate(VOLUME):
        write_slice(tmp_path / f"a{z}.dcm", image, 2 * z, SeriesNumber=2)
        write_slice(tmp_path / f"b{z}.dcm", 0 * image, 2 * z, SeriesNumber=3, SeriesInstanceUID="1.2.3")
    check(read(tmp_path, dataset=2)["image"])


def test_thin_slices_with_rounded_positions(tmp_path):
    for z in range(40):
        write_slice(tmp_path / f"{z}.dcm", VOLUME[0], round(0.045 * z + 0.001, 2))
    assert open_path(tmp_path).voxel_mm[0] == pytest.approx(0.045, rel=2e-3)
    (tmp_path / "17.dcm").unlink()
    with pytest.raises(InputError, match=r"16\.dcm and 18\.dcm are 0\.09 mm apart"):
        open_path(tmp_path)


def test_diconde_without_positions_goes_by_its_numbers(tmp_path):
    for z, image in enumerate(VOLUME):
        tags = {"SoftwareVersions": "DICONDE11", "InstanceNumber": z + 1, "SpacingBetweenSlices": 2}
        write_slice(tmp_path / f"{9 - z}.dcm", image, 0, ImagePositionPatient=None, **tags)
    check(read(tmp_path)["image"])
    (tmp_path / "7.dcm").unlink()
    with pytest.raises(InputError, match="InstanceNumber"):
        open_path(tmp_path)
