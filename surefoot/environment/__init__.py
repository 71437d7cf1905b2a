"""What a process takes from its surroundings: settings, secrets, proxies, extras and users' files."""
