"""Policy manifests and their runtime; the PIE network, its training and its evaluation."""

import os

# ONNX Runtime reports to Microsoft from the moment that it is imported, unless this is set before.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
