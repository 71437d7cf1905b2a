"""Agents in YAML. `surefoot.loading.load` reads them."""
