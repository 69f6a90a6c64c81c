"""How a session lies in its MCAP file."""
