"""Endless simulated conversations with exact frame targets, mixed on the fly for PyTorch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from onthefly_sim.base.errors import ConfigError as ConfigError
    from onthefly_sim.base.errors import DataError as DataError
    from onthefly_sim.corpus.corpus import Corpus as Corpus

# Names load on first use, so that a worker or a command imports only what it needs.
_HOMES = {
    "ConfigError": "base.errors",
    "Corpus": "corpus.corpus",
    "DataError": "base.errors",
}
__all__ = list(_HOMES)
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
