"""Stages that prepare projections for reconstruction.

For most scans, `normalize` and `correct` are enough. To choose the corrections yourself, the order is `crop`,
`normalize`, `bin`, `remove_rings`, `find_center`, and then `paganin` or `beam_hardening`. What each stage repaired or
found is among the report's values.

**Doubts about the scan.** What no stage can repair makes the verdict `review`, until `accept` waives it by its name.
The first step that sees a fault raises its doubt. `measure` makes every check that is still open from the data alone,
so they hold after any method of reconstruction. Views are counted from 0.

From `normalize`:

- `dark_views`, `blank_views`: over 15% of the views are dark or blank, or they leave a wedge that can hide a crack, or
  the angles may count flats at the scan's ends. Take out flats that were saved as views, or scan again.
- `repeated_views`: three or more views in a row differ only by noise, or many are copies. Check the stage and the frame
  grabber.
- `not_finite`: a patch of 16 pixels, or 2% of all, is NaN or infinite. Export the scan again, as counts if you can.
- `saturated`: the open beam is past the detector's full scale. Shorten the exposure, or add a filter.
- `exposure`: the views are far brighter than the flat, and no air shows by how much.
- `starved`: over 1% of the object's shadow gets hardly any photons, or only scatter gets through. The latter shows as a
  flat shadow under 5% transmission in three quarters of the views. Raise the voltage or the exposure.

From `correct` or `find_center`:

- `mostly_scatter`: over 75% of the signal behind the thickest material is scatter. Raise the voltage.
- `horizontal_axis`: the object turns about the images' rows. Give `read: {axis: horizontal}`.
- `leaning_axis`: the axis leans toward the source by 4° or more. State the lean in the geometry, and use an iterative
  method.

From `fbp`:

- `rolled_axis`: the axis leans sideways, by 2 voxels at the part's ends. Use `correct`.
- `truncated`: the detector's edge cuts the part. Lower the magnification, offset the detector, or treat it as an
  interior scan. What is cut off counts as a fixture if it is as faint as foam, is a tube about the whole field, or is
  under half as dense as a part that stands on it.
- `limited_angle`: the views cover under 175°, or lack a wedge that can hide a crack. That is one of over 4°, or less
  for an object over 140 voxels wide: 0.6° at 1,000. It may be three times as wide if the opposite views were taken.
  Scan half a turn without gaps, or waive it for a method with a prior.
- `few_views`: half a turn has under one view for every 8 voxels across the object, or under 12 views and one for every
  4. Take more views, or `bin`.
- `short_helix`: the object reaches into the slices that a helix leaves empty. Scan farther, or end the grid there.

From `measure`:

- `motion`: the part drifted by over 1.1 voxels, slipped by over 1.35, or shook by over 0.4. Use `correct`, or hold it
  firmly and let it settle.
- `wrong_center`: the axis is over 0.8 voxel from where the geometry has it. Use `correct` or `find_center`.
- `inconsistent`: opposite views disagree in some other way. Check the angles, their direction and the distances.

The checks read a sample of the data. The axis is judged by how the sums of rows change as the object turns, in nine or
more runs of 16 views. Sudden motion shows in each view's shift from the one before. Drift shows between rays that
retrace each other, and in the shadow's centroid against a sine curve.
"""

from tomoloom import hookimpl
from tomoloom_plugins.preprocess.beam_hardening import BeamHardening
from tomoloom_plugins.preprocess.correct.correct import Correct, CorrectAxis, CorrectMotion
from tomoloom_plugins.preprocess.crop import Bin, Crop
from tomoloom_plugins.preprocess.find_center import FindCenter
from tomoloom_plugins.preprocess.normalize import Normalize
from tomoloom_plugins.preprocess.paganin import Paganin
from tomoloom_plugins.preprocess.remove_rings import RemoveRings


@hookimpl
def tomoloom_components() -> list[type]:
    return [Normalize, Correct, CorrectAxis, CorrectMotion, FindCenter, RemoveRings, Crop, Bin, BeamHardening, Paganin]
