"""Marks each voxel as material, air or part of a defect."""
