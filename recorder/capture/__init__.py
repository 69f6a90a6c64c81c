"""Live recording. It runs on Python 3.8, and makes no call that sends."""
