"""What the model is shown for one decision. Each module is a pure function of the run's state."""
