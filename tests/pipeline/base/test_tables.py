"""Text, tables and lists of angles, as other systems and people write them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tomoloom import InputError
from tomoloom.formats import decode, millimeters, read_angles, read_table


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["0°", "class\r\nLünker\r\nPoré\r\n", "5 µm", "plain"])
def test_text_is_decoded_whatever_saved_it(text, encoding):
    assert decode(text.encode(encoding)) == text


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff"), min_size=1),
    st.sampled_from(["utf-8", "utf-16"]),
)
def test_unicode_is_never_taken_for_a_code_page(text, encoding):
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize(
    ("unit", "mm"),
    [("Å", 1e-7), ("\N{ANGSTROM SIGN}", 1e-7), ("angstroms", 1e-7), ("µm", 1e-3), ("inches", 25.4), ("ms", None)],
)
def test_units_of_length(unit, mm):
    assert millimeters(unit) == mm


@given(
    st.lists(st.lists(st.floats(-1e3, 1e3), min_size=3, max_size=3), min_size=2, max_size=5),
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), (" ", "."), ("  ", ",")]),
)
def test_a_table_in_any_dialect_gives_its_numbers(tmp_path_factory, rows, dialect):
    separator, decimal_mark = dialect
    path = tmp_path_factory.mktemp("table") / "table.txt"
    lines = [separator.join(repr(number).replace(".", decimal_mark) for number in row) for row in rows]
    path.write_text("\r\n".join(["A title", *lines]), "utf-16")
    assert read_table(path).tolist() == rows


def test_headed_columns_are_taken_by_their_names(tmp_path):
    (tmp_path / "a.csv").write_text("remark,Y (mm),x_mm\nfirst,2,1\nlast,4,3")
    assert read_table(tmp_path / "a.csv", ["x", "y"]).tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("name", ["lines.txt", "line.txt", "angles.npy"])
def test_too_many_angles_are_refused_before_they_are_parsed(tmp_path, name):
    np.save(tmp_path / "angles.npy", np.zeros(200_001, np.uint8))
    (tmp_path / "lines.txt").write_text("1\n" * 500_000)
    (tmp_path / "line.txt").write_text("1," * 500_000)
    with pytest.raises(InputError, match="limit is 200,000"):
        read_angles(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        "-1.5\n0\n10\n",
        "\ufeff-1.5\r\n0\r\n1e1\r\n\r\n",
        "Scan of 2.3.2026, 3 views\nWinkel [°]\n-1,5\n0\n10,0",
        "index;angle\n1;-1,5\n2;0\n3;10",
        'index,angle\n1,"-1,5"\n2,"0"\n3,"10"',
        '"-1.5"\n"0"\n"10"',
        "0,-1.5\n1,0\n2,10\n,\n",
        "[-1.5, 0, 10]",
        "index,angle,time\n,deg,s\n1,-1.5,0\n2,0,1\n3,10,2",
        "Angle\tTime\n(degrees)\t(s)\n-1,5\t0\n0\t1\n10\t2",
        ",,\n,angle,\n,-1.5,\n,0,\n,10,",
        "my scan_1.tif, -1.5\nmy scan_2.tif, 0\nmy scan_3.tif, 10",
        "2026-03-02\nAngle, degrees\n-1,5\n0\n10",
        "theta,index,remark\n-1.5,1,first\n0,2,\n10,3,last",
        "\N{MINUS SIGN}1.5°\n0 deg  # the middle\n+10 degrees",
    ],
)
def test_angle_lists_as_people_write_them(tmp_path, text):
    (tmp_path / "angles.txt").write_bytes(text.encode())
    assert read_angles(tmp_path / "angles.txt").tolist() == [-1.5, 0, 10]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"0\n1O\n20\n", "line 2"),
        (b"1O\n20\n30\n", "line 1"),
        (b"#DIV/0!\n20\n30\n", "line 1"),
        (b",1.5\n1,2.5\n2,5.0\n", "line 1"),
        (b"a_1.tif, n/a\na_2.tif, 2.5\n", "line 1"),
        (b"1,NaN\n2,2.5\n3,5.0\n", "line 1"),
        (b"index,angle\n1,\n2,\n", "line 2"),
        (b"index,angle\n1,2.5\n2,5.0\nTotal,7.5\n", "line 4"),
        (b"0,0\n1,2\n2,4\n", "one number or two"),
        (b"0 5 1\n10 5 2\n", "3 columns"),
        ("0\n10\n".encode("utf-16-le"), "save it as UTF-8"),
    ],
)
def test_unclear_angle_lists_name_the_cause(tmp_path, content, cause):
    (tmp_path / "angles.txt").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_angles(tmp_path / "angles.txt")
