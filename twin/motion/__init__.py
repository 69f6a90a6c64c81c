"""The measured motion: an offline reference from the raw sensors."""
