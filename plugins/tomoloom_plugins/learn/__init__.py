"""Learned reconstruction and segmentation, and the training of it. PyTorch is imported only when one runs."""

from tomoloom import hookimpl
from tomoloom_plugins.learn.denoiser import LearnedDenoiser
from tomoloom_plugins.learn.examples import MakeExamples
from tomoloom_plugins.learn.learned import Learned
from tomoloom_plugins.learn.networks.designs import NETWORKS
from tomoloom_plugins.learn.train import Train
from tomoloom_plugins.learn.unet import Unet


@hookimpl
def tomoloom_components() -> list[type]:
    return [MakeExamples, Train, Learned, Unet, LearnedDenoiser, *NETWORKS]
