"""HDF5 files: DXchange and NeXus."""
