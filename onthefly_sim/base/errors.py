"""Errors that a user can act on. The command line prints them without a traceback."""


class ConfigError(ValueError):
    """A setting is unknown or impossible. The message names the value and the remedy."""


class DataError(ValueError):
    """A file, folder or store cannot be used. The message names the place and the remedy."""
