"""The pauses, the standing approvals and what has been used of each cap, in the database that all workers share."""
