"""`erase`: finds a user's runs, stops them, saves a plan of what to delete, and carries the plan out."""
