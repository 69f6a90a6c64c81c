"""Timings and accuracy, with the peers beside them. `python -m benchmarks` runs the timings."""

import policies  # noqa: F401 (it turns off ONNX Runtime's telemetry before a benchmark imports that)
