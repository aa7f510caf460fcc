"""Statistics of real turn-taking: fitting a config to them, and comparing sessions with them."""
