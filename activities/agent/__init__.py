"""The activities of the model's loop: decisions, answers and built-in actions."""
