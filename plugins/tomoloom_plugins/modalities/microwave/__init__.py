"""Microwave imaging in two dimensions. Time goes as exp(-i w t), so losses are positive."""
