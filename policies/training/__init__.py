"""Training and evaluation on parkour courses in MuJoCo."""
