"""Policy manifests and their runtime; the PIE network, its training and its evaluation."""
