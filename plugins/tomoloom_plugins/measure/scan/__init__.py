"""Judges the scan that an image was made from, before anything in the image is measured."""

from tomoloom_plugins.measure.scan.checks import scan_checks

__all__ = ["scan_checks"]
