"""Stages that turn an image into labels, tidy those, and draw their boundaries."""

from tomoloom import hookimpl
from tomoloom_plugins.segment.clean import Clean
from tomoloom_plugins.segment.clusters import KMeans, Mixture
from tomoloom_plugins.segment.regions import Regions
from tomoloom_plugins.segment.surfaces.contours import Contours
from tomoloom_plugins.segment.surfaces.mesh import Mesh
from tomoloom_plugins.segment.threshold import Threshold
from tomoloom_plugins.segment.watershed import Watershed


@hookimpl
def tomoloom_components() -> list[type]:
    return [Threshold, KMeans, Mixture, Clean, Watershed, Regions, Mesh, Contours]
