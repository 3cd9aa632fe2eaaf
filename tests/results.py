"""Readings of a result that the tests of several families share."""

import numpy as np


def ends(result):
    return np.array([result.estimate, result.lower, result.upper])


def covered(result, effects):
    return (result.lower <= effects) & (effects <= result.upper)
