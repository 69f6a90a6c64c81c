"""The session file, robot descriptions, live capture and importers."""
