"""Calibrate your own family of confidence sets to cover on average under moment constraints."""

from ebci.general._calibrate import Calibration, calibrate, worst_case
from ebci.general._problem import WorstCase
from ebci.general._simulated import simulated

__all__ = ["Calibration", "WorstCase", "calibrate", "simulated", "worst_case"]
