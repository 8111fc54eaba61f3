"""Marks for single cases of a parametrized test."""

import pytest


def slow(*cases):
    """These cases of one parameter, each marked as slow."""
    return [pytest.param(case, marks=pytest.mark.slow) for case in cases]
