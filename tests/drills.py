"""What the quick run leaves to RANKSCOPE_DRILLS=1."""

import os

import pytest

IS_DRILL = bool(os.environ.get("RANKSCOPE_DRILLS"))


def further(*values, id=None):
    """A case of a parametrized test that only the drills run."""
    return pytest.param(*values, id=id, marks=pytest.mark.drill)


def a_third_of(cases, turn=0):
    """Three turns in a row take every case, and so does a drill."""
    return cases if IS_DRILL else cases[turn % 3 :: 3]
