"""DICOM and DICONDE. Nothing of a header but its geometry and its scaling leaves this package."""
