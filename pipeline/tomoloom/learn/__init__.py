"""Networks, their training and their use. docs/api.md explains the public names.

They are listed in __init__.pyi, and imported when first used. Only `UNet`, `activation`, `train`, `TrainedNetwork`
and `Refinement` import PyTorch, so an experiment is checked without it.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
