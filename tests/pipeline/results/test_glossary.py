"""What people call the names in a summary."""

import pytest

from tomoloom.results.glossary import term_of


@pytest.mark.parametrize(
    ("name", "heading"),
    [
        ("porosity_percent", "Porosity (%)"),
        ("open_porosity_percent", "Open porosity (%)"),
        ("true_porosity_percent", "True porosity (%)"),
        ("rim_open_porosity_percent", "Open porosity in region rim (%)"),
        ("gate_2_largest_volume_px3", "Largest defect volume in region gate_2 (px³)"),
        ("score_tv.psnr_db", "PSNR, step score_tv (dB)"),
        ("wall_thickness_mm", "Wall thickness (mm)"),
        ("mm", "Mm"),
    ],
)
def test_a_name_has_words_and_a_unit(name, heading):
    assert term_of(name).heading == heading


@pytest.mark.parametrize(
    ("name", "value", "text"),
    [
        ("smallest_depth_mm", None, "no defects found near a surface"),
        ("smallest_depth_mm", 0, "0 mm"),
        ("largest_inclusion_mm", 0, "none found"),
        ("porosity_percent", None, "no number"),
        ("porosity_percent", 0.41, "0.41%"),
    ],
)
def test_a_value_that_is_no_size_is_said_in_words(name, value, text):
    assert term_of(name).text(value) == text
