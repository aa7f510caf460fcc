"""How recordings sound: measuring it, and fitting a config to it."""
