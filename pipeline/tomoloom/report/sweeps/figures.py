"""The charts and the pictures of a sweep as files of their own, for a paper or a talk."""

from tomoloom.base.text import folder_name
from tomoloom.plugin.facts import Chart
from tomoloom.report.drawing import layout
from tomoloom.report.sweeps.gallery import Gallery
from tomoloom.report.templates import templates

_MOST_CURVES = 30  # as many as have a color and a dash of their own


def figures_of(charts: dict[str, Chart], gallery: Gallery | None) -> dict[str, bytes]:
    """By their files' names: each chart as SVG, named for its value, and each central slice as PNG, for its case."""
    figures = {}
    for name, chart in charts.items():
        if box := layout(chart, _MOST_CURVES):
            svg = templates().get_template("figure.svg").render(chart=chart, box=box)
            figures[f"{folder_name(name)}.svg"] = svg.encode()
    for row in gallery.rows if gallery else ():
        figures |= {f"{picture.name}.png": picture.png for picture in row.pictures}
    return figures
