"""From marked voxels to defects, their sizes and the values that rules test."""
