"""Errors that a user can act on. The command line prints them without a traceback."""


class ConfigError(ValueError):
    """A setting is unknown or impossible. The message names the value and the remedy."""


class DataError(ValueError):
    """A file, folder or store cannot be used. The message names the place and the remedy."""


def with_audio_backend_remedy(error: object) -> str:
    """The error's first line, and if it is about one of lhotse's audio backends, what to install."""
    text = str(error).strip() or repr(error)
    cause = text.splitlines()[0].split("\\n")[0][:300].removesuffix(" Likely causes:")
    if "torchcodec" in text.lower():
        return f"{cause}; lhotse needs `pip install torchcodec` and FFmpeg's shared libraries for this format"
    if "sph2pipe" in text:
        return f"{cause}; install the program with `lhotse install-sph2pipe`"
    if "torchaudio" in text:
        return (
            f"{cause}; install the same build of both: `pip install --force-reinstall torch torchaudio`, "
            "or both as PyTorch's CPU wheels"
        )
    return cause
