"""legged_gym and its forks."""

from analysis.tuning.legged_gym.forks import FORKS
from analysis.tuning.legged_gym.reader import read
from analysis.tuning.legged_gym.writer import write

__all__ = ["FORKS", "read", "write"]
