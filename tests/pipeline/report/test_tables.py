"""The table of the parts in a scan."""

from tomoloom import Ruling, Value
from tomoloom.report.tables import parts_table


def part(x, verdict, porosity):
    values = {"defect_count": {"value": 1}, "porosity_percent": {"value": porosity}}
    return {"position": {"x_mm": x}, "verdict": verdict, "values": values}


def test_each_part_has_its_verdict_and_the_value_at_fault_is_marked():
    ruling = Ruling("porosity_percent", Value(2), None, 1, "fail", of_bodies=["pass", "fail"], body=2)
    sheet = parts_table([part(-5, "pass", 0.5), part(5, "fail", 2)], [ruling])
    assert [column.term.heading for column in sheet.columns] == ["Part", "Verdict", "Porosity (%)", "x (mm)"]
    assert [[cell.text for cell in row.cells] for row in sheet.rows] == [
        ["1", "pass", "0.5", "-5"],
        ["2", "fail", "2", "5"],
    ]
    assert [row.cells[2].style for row in sheet.rows] == ["", "beyond fail"]


def test_a_single_part_needs_no_table():
    assert parts_table([part(0, "pass", 0.5)], []) is None
