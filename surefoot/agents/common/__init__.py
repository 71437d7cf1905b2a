"""Code that several ready-made agents share."""
