"""All I/O of a run. Installed as `surefoot.activities`."""
