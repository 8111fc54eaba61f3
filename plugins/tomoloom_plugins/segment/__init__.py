"""Stages that make `labels`, numbered from 0 by rising mean, change them, or draw their surfaces.

```yaml
- mixture: {classes: 3, smoothing_voxels: [0, 1]}
- clean: {smallest_voxels: 27}
- watershed
- regions:
    named:
      flange: {z_mm: [-9, -5.4]}
      seat: {radius_mm: [2, 4], z_mm: [0, 9]}
- measure
- mesh: {path: part.stl}
```

Use `threshold` by default, `kmeans` with smoothing for a noisy image, and `mixture` for a rare class or for
probabilities. If two classes are sought in values that form only one peak, there is the doubt `one_peak`. scikit-learn
fits `kmeans` and `mixture` to 100,000 voxels, starting from Otsu's classes. A fit that has not settled after 500 rounds
is the doubt `unsettled_classes`.

After `clean`, `watershed` or a plugin's edit, `measure` keeps to the labels. It then seeks no hairline cracks, sponge,
powder or inclusions, so a rule on its values has the doubt `edited_labels`. To leave out small pores and still pass
parts, use `measure: {ignore_below_mm: D}` instead.

`mesh` and `contours` give the volume's coordinates. Directly after `threshold`, the image places the boundary between
the voxels; otherwise the neighboring labels do. Voids that share no face stay apart. Like `export`, they replace no
file but their own.
"""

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
