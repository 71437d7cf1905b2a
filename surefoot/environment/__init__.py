"""What a process reads from its environment: settings, secrets, proxies, optional extras and users' files."""
