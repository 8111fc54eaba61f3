"""Inverse problems other than CT: their forward models, simulators and classical methods."""

from tomoloom import hookimpl
from tomoloom_plugins.modalities.acoustic.maps import Damas, DelayAndSum
from tomoloom_plugins.modalities.acoustic.model import Acoustic
from tomoloom_plugins.modalities.acoustic.simulation import SimulateAcoustic
from tomoloom_plugins.modalities.blur.filters import InverseFilter, RichardsonLucy, Wiener
from tomoloom_plugins.modalities.blur.model import Blur
from tomoloom_plugins.modalities.blur.simulation import SimulateBlur
from tomoloom_plugins.modalities.eeg.model import Eeg, MinimumNorm
from tomoloom_plugins.modalities.eeg.simulation import SimulateEeg
from tomoloom_plugins.modalities.emission import CorrectedFbp, Emission, SimulateEmission
from tomoloom_plugins.modalities.matrix import Matrix, SimulateMatrix
from tomoloom_plugins.modalities.microwave.inversion import Backpropagation, DistortedBorn
from tomoloom_plugins.modalities.microwave.model import Microwave
from tomoloom_plugins.modalities.microwave.simulation import SimulateMicrowave
from tomoloom_plugins.modalities.mri import Mri, SimulateMri, ZeroFilling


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
