"""HDF5 files: DXchange, NeXus, and any array by its name."""
