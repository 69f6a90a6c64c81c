"""The Isaac Gym back end. `worker.py` and `wire.py` run under the user's own Python 3.8."""
