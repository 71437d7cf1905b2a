"""Starting, answering and reading runs."""
