"""The PIE network, what it takes and gives, and its export."""
