"""Inverse problems other than CT: their forward models, simulators and classical methods."""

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
