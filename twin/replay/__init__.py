"""Replays of a recording in a simulator."""
