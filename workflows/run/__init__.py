"""The workflow around the guard and the loop: its input, signals, lifecycle and checkpoints."""
