"""A guard's tools inside another agent framework. Each module needs the extra of the same name."""
