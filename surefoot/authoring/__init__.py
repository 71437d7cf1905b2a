"""What a user writes an agent with."""
