"""One module for each contestant. Each has `serving()`, which runs its worker and yields a `Play`."""
