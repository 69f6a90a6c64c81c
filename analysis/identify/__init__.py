"""The robot's physical parameters from an ordinary log, each with a 90% interval, a bound, or what to record next."""

from analysis.identify.stages import Identification, identify

__all__ = ["Identification", "identify"]
