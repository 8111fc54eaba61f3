"""A stack of cone-beam scans, taken apart for the steps that judge one circle at a time."""

from tomoloom.operators.analytic.stack import as_own_scan, circles_of
from tomoloom.plugin.scene import Scene


def each_circle(scene: Scene) -> list[Scene]:
    """A scene for each circle, with its `data` and its `geometry`. Any other scan gives just its own scene."""
    geometry = scene["geometry"]
    circles = circles_of(geometry)
    if len(circles) == 1:
        return [scene]
    return [
        scene.updated({"data": scene["data"][views], "geometry": as_own_scan(geometry, views)}) for views in circles
    ]
