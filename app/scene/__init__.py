"""The robot, its twins and the rebuilt scene in Rerun."""
