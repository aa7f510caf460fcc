"""Settings that come in several kinds, which YAML tells apart by name and users add to by subclassing."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import numpy as np

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.settings import Settings, attributes, suggestion

N = TypeVar("N", bound="Named")


@dataclass(frozen=True, eq=False)
class Named(Settings):
    """A direct subclass starts a family, such as the turn models, and sets `name_key`.

    Attributes:
        name: What the class is called in YAML. The default is its Python name.
        name_key: The YAML key that holds the name.
        default_name: The kind that is meant where that key is missing.
    """

    name: ClassVar[str]
    name_key: ClassVar[str]
    default_name: ClassVar[str | None] = None
    _by_name: ClassVar[dict[str, Any]]

    def __init_subclass__(cls, abstract: bool = False) -> None:
        # Set on each class, or a dataclass among its bases would compare its own fields alone.
        for method in ("__eq__", "__hash__"):
            if method not in vars(cls):
                setattr(cls, method, vars(Named)[method])
        if Named in cls.__bases__:
            cls._by_name = {}
        cls.name = vars(cls).get("name", cls.__name__)
        if Named not in cls.__bases__ and not abstract:
            cls._by_name[cls.name] = cls

    def __eq__(self, other: object) -> bool:
        if type(self) is not type(other):
            return False
        own, theirs = attributes(self), attributes(other)
        return own.keys() == theirs.keys() and all(map(_equal, own.values(), map(theirs.get, own)))

    def __hash__(self) -> int:
        return hash(type(self))

    @classmethod
    def parse(cls: type[N], value: Any) -> N:
        """From an instance, a name, or keys with the name under `name_key`."""
        if isinstance(value, cls):
            return value
        values = dict(value) if isinstance(value, Mapping) else {cls.name_key: value}
        name = values.pop(cls.name_key, cls.default_name)
        if not isinstance(name, str):
            raise ConfigError(
                f"expected an instance of {cls.__name__}, a name, or keys with the name under "
                f"{cls.name_key!r}; got {value!r}"
            )
        if name not in cls._by_name:
            remedy = suggestion(name, cls._by_name, f"import your own {cls.name_key}'s class first")
            raise ConfigError(
                f"unknown {cls.name_key} {name!r}; use one of {', '.join(cls._by_name)}; {remedy}"
            )
        return cls._by_name[name].from_dict(values)

    def to_dict(self) -> dict[str, Any]:
        return {self.name_key: self.name, **super().to_dict()}


def _equal(first: Any, second: Any) -> bool:
    try:
        return first is second or bool(first == second)
    except (ValueError, RuntimeError):  # Arrays and tensors compare element by element.
        return np.array_equal(first, second)
