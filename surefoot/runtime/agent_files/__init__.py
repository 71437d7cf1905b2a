"""Agents in YAML. `surefoot.runtime.loading.load` reads them."""
