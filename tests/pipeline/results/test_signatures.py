"""Signatures on a `review`."""

import json

import pytest

from tomoloom import InputError
from tomoloom.results.signatures import SIGNATURES, read_signatures, sign, signatures_of


def write_summary(folder, verdict="review", entry="accept-1"):
    summary = {"format": 1, "name": "part", "verdict": verdict, "steps": [{"entry": entry}]}
    (folder / "summary.json").write_text(json.dumps(summary))
    return summary


def test_signatures_are_appended_and_keep_their_text(tmp_path):
    summary = write_summary(tmp_path)
    first = sign(tmp_path, "pass", "Åse", "ct", 'a "streak",\nnot a pore\u2028')
    before = (tmp_path / SIGNATURES).read_bytes()
    second = sign(tmp_path, "fail", "Bo", "ct", "sectioned")
    assert (tmp_path / SIGNATURES).read_bytes().startswith(before)
    assert signatures_of(tmp_path, summary) == [first, second]


def test_a_signature_does_not_hold_for_another_result_in_the_same_folder(tmp_path):
    write_summary(tmp_path)
    signature = sign(tmp_path, "pass", "Bo", "ct", "a streak")
    assert signatures_of(tmp_path, write_summary(tmp_path, entry="accept-2")) == []
    assert signatures_of(tmp_path, write_summary(tmp_path)) == [signature]


@pytest.mark.parametrize("verdict", ["fail", "pass", None])
def test_only_a_review_is_signed(verdict, tmp_path):
    write_summary(tmp_path, verdict)
    with pytest.raises(InputError, match="only a `review`"):
        sign(tmp_path, "pass", "Bo", "ct", "looks fine")


def test_a_blank_reason_is_refused(tmp_path):
    write_summary(tmp_path)
    with pytest.raises(InputError, match="a name and a reason"):
        sign(tmp_path, "pass", "Bo", "ct", " ")


def test_a_torn_line_costs_no_other_signature(tmp_path):
    write_summary(tmp_path)
    first = sign(tmp_path, "pass", "Bo", "ct", "a streak")
    with (tmp_path / SIGNATURES).open("ab") as file:
        file.write(b'{"by": "Ca\0\0')
    second = sign(tmp_path, "fail", "Cato", "ct", "a pore")
    assert read_signatures(tmp_path) == [first, second]


def test_a_file_that_an_editor_saved_reads_the_same(tmp_path):
    write_summary(tmp_path)
    signature = sign(tmp_path, "pass", "Bo", "ct", "a streak")
    line = (tmp_path / SIGNATURES).read_bytes().strip()
    (tmp_path / SIGNATURES).write_bytes(b"\xef\xbb\xbf" + line + b"\r\n\r\n")
    assert read_signatures(tmp_path) == [signature]


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / SIGNATURES).write_text('{"format": 2}\n')
    with pytest.raises(InputError, match="newer tomoloom"):
        read_signatures(tmp_path)
