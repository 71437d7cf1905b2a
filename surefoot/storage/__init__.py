"""What is kept beside history, how it is encrypted, and how it is backed up and cleaned up."""
