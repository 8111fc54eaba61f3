"""The built-in networks. `designs` holds their parameters, and the other files their PyTorch modules.

Weights files name a module's attributes, so those names are fixed.
"""
