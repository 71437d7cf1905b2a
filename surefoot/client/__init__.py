"""Starting, answering and history runs."""
