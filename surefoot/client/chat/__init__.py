"""`Client.chat`: sends a customer's message, and gives what the customer may see of the turn."""
