"""The defects that a report lists."""

import numpy as np
import xarray as xr

from tomoloom import Ruling, Scene, Value
from tomoloom.plugin.origins import Origin
from tomoloom.report.defects import Defects


def columns(**given):
    return {f"defect_{name}": xr.DataArray(column, dims="defect") for name, column in given.items()}


def test_the_table_is_of_the_last_measurement_and_has_its_longest_defect():
    lengths = np.where(np.arange(90) == 77, 9.0, 1.0)
    scene = Scene().updated(columns(x_mm=[0.0], depth_mm=[0.0]))
    defects = Defects.of(scene.after(Origin(), columns(x_mm=lengths, largest_diameter_mm=lengths)))
    assert defects.count == 90
    assert [row.cells[0].order for row in defects.sheet.rows] == [*range(1, 50), 78]
    assert [column.name for column in defects.sheet.columns[2:]] == ["largest_diameter_mm", "x_mm"]


def test_small_defects_that_break_a_rule_stand_first_and_the_report_opens_at_the_worst():
    depths = np.ones(300)
    depths[[250, 280]] = 0.2, 0.1
    scene = Scene().updated(columns(volume_mm3=np.linspace(9, 1, 300), depth_mm=depths))
    defects = Defects.of(scene, [Ruling("smallest_depth_mm", Value(0.1), 0.5, None, "fail")])
    assert defects.listed[:3] == [280, 250, 0]
    assert defects.featured[0] == 280
    assert [row.style for row in defects.sheet.rows[:3]] == ["breach fail", "breach fail", ""]


def test_breaches_that_have_no_room_are_counted():
    scene = Scene().updated(columns(volume_mm3=np.linspace(9, 1, 300)))
    defects = Defects.of(scene, [Ruling("largest_volume_mm3", Value(9), None, 0.5, "fail")])
    assert len(defects.sheet.rows) == 150
    assert defects.unlisted_breaches == 150


def test_a_row_says_its_kind_and_whether_it_is_open():
    table = columns(kind=[1, 0], open=[1, 0], unsure=[0, 1], gap_mm=[np.inf, 1.5])
    table["defect_kind"].attrs["names"] = ["pore", "crack"]
    rows = Defects.of(Scene().updated(table)).sheet.rows
    assert [[cell.text for cell in row.cells] for row in rows] == [
        ["1", "crack", "yes", "none"],
        ["2", "pore", "no", "1.500"],
    ]
    assert rows[1].cells[1].remark == "unsure"
