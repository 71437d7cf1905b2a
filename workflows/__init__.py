"""The deterministic part of a run. Installed as `surefoot.workflows`."""
