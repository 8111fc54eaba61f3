"""Inverse problems other than CT: blur, sound, microwaves, EEG, MRI, emission and any matrix.

A forward model takes the place of CT's geometry. `tikhonov`, `tv`, `regularized`, `bayes`, `potts`, `cgls` and
`landweber` then work with no parameters, as do the stages that segment, measure and decide. `sirt`, `sart` and `mlem`
suit only operators with no negative entries: a blur, or emission. Each model has a stage such as `simulate_mri` that
stands in for `read`, and an example in `configs`.

- `image` is always real, on `z, y, x`. Colors, complex values and dipole moments are further variables.
- Priors treat each color, each orientation, and the real and imaginary parts apart, with one weight. Where there are
  several of these, `potts` segments the image of `tv`, and does not restore it again.
- Where unknowns have no neighbors, a prior on the gradient holds for the values. `tikhonov` then gives the minimum
  norm, and `tv` a sparse estimate.
- `weight: auto` holds out a random eighth of the data, in groups that each model chooses.
- Where the model cannot tell the noise, `noise` is the error on held-out data, which is an upper bound. `bayes` may
  lower it, but not below half.
- For point sources, `tv` and `bayes` often need more than their 500 `iterations`, and say so with the doubt
  `unconverged`.
- The error bars of `bayes` are calibrated on CT. That is the default for gray pictures and for emission. For all else
  it is `variances: variational`, which ignores bounds such as nonnegativity.
- Everything runs in memory, on the CPU. A problem that exceeds `--memory` is refused before it starts.
"""

from tomoloom import hookimpl
from tomoloom_plugins.modalities.acoustic.maps import Damas, DelayAndSum
from tomoloom_plugins.modalities.acoustic.model import Acoustic
from tomoloom_plugins.modalities.acoustic.simulation import SimulateAcoustic
from tomoloom_plugins.modalities.blur.filters import InverseFilter, Wiener
from tomoloom_plugins.modalities.blur.model import Blur
from tomoloom_plugins.modalities.blur.richardson_lucy import RichardsonLucy
from tomoloom_plugins.modalities.blur.simulation import SimulateBlur
from tomoloom_plugins.modalities.eeg.minimum_norm import MinimumNorm
from tomoloom_plugins.modalities.eeg.model import Eeg
from tomoloom_plugins.modalities.eeg.simulation import SimulateEeg
from tomoloom_plugins.modalities.emission.corrected_fbp import CorrectedFbp
from tomoloom_plugins.modalities.emission.model import Emission
from tomoloom_plugins.modalities.emission.simulation import SimulateEmission
from tomoloom_plugins.modalities.matrix.model import Matrix
from tomoloom_plugins.modalities.matrix.simulation import SimulateMatrix
from tomoloom_plugins.modalities.microwave.inversion import Backpropagation, DistortedBorn
from tomoloom_plugins.modalities.microwave.model import Microwave
from tomoloom_plugins.modalities.microwave.simulation import SimulateMicrowave
from tomoloom_plugins.modalities.mri.model import Mri
from tomoloom_plugins.modalities.mri.simulation import SimulateMri
from tomoloom_plugins.modalities.mri.zero_filling import ZeroFilling


@hookimpl
def tomoloom_components() -> list[type]:
    return [
        *(Blur, SimulateBlur, InverseFilter, Wiener, RichardsonLucy),
        *(Acoustic, SimulateAcoustic, DelayAndSum, Damas),
        *(Microwave, SimulateMicrowave, Backpropagation, DistortedBorn),
        *(Eeg, SimulateEeg, MinimumNorm),
        *(Mri, SimulateMri, ZeroFilling),
        *(Emission, SimulateEmission, CorrectedFbp),
        *(Matrix, SimulateMatrix),
    ]
