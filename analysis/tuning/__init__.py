"""From estimates to randomization ranges, in each trainer's own terms."""
