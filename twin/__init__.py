"""The robot and the world: models, measured motion, terrain, simulators and replay."""
