"""Phantoms that are made of meshes, such as a part's CAD model."""
