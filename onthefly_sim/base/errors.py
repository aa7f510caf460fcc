"""Errors that a user can act on. The command line prints them without a traceback."""


class ConfigError(ValueError):
    """A setting is unknown or impossible. The message names the value and the remedy."""


class DataError(ValueError):
    """A file, folder or store cannot be used. The message names the place and the remedy."""


def with_torchaudio_remedy(cause: str) -> str:
    """`cause`, and if it is about torchaudio, which build to install."""
    if "torchaudio" not in cause:
        return cause
    return (
        f"{cause}; install the same build of both: `pip install --force-reinstall torch torchaudio`, "
        "or both as PyTorch's CPU wheels"
    )
