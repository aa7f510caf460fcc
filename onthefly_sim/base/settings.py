"""The base of all settings: frozen dataclasses that take plain YAML values and check themselves."""

from __future__ import annotations

import dataclasses
import difflib
import math
import numbers
import os
import types
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, Literal, TypeVar

import numpy as np

from onthefly_sim.base.errors import ConfigError

Range = tuple[float, float]
"""Both ends of a uniform draw. One number stands for a fixed value."""

S = TypeVar("S", bound="Settings")


@dataclasses.dataclass(frozen=True)
class Settings:
    """Converts each field to its annotated type, then calls `check`.

    Nested settings may be given as dicts, tuples as lists or one item, and paths as `Path`.
    A field with `metadata={"parse": function}` is converted by that function instead, and one with
    `metadata={"path": True}` stays out of fingerprints.
    """

    def __new__(cls: type[S], *_: Any, **values: Any) -> S:
        # A user's subclass with an `__init__` of its own may take any keys.
        if "__dataclass_fields__" in next(vars(base) for base in cls.__mro__ if "__init__" in vars(base)):
            cls._refuse_unknown(values)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        hints = _hints(type(self))
        for field in dataclasses.fields(self):
            value, parse = getattr(self, field.name), field.metadata.get("parse")
            try:
                value = parse(value) if parse else convert(value, hints[field.name])
            except ConfigError as error:
                raise ConfigError(f"{field.name}: {error}") from None
            object.__setattr__(self, field.name, value)
        self.check()

    def check(self) -> None:
        """Raise `ConfigError` for values that have the right type and cannot work."""

    def require(self, name: str, low: float = -math.inf, high: float = math.inf) -> None:
        """Require a field's number, or each of its numbers, to lie in [low, high]. None passes."""
        value = getattr(self, name)
        if value is not None and not all(low <= number <= high for number in np.ravel(value)):
            bounds = f"at least {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
            raise ConfigError(f"{name}: {plain(value)} is out of range; use values {bounds}")

    @classmethod
    def from_dict(cls: type[S], values: Mapping[str, Any]) -> S:
        """Build from plain values, refusing keys that nothing would read."""
        if not isinstance(values, Mapping):
            raise ConfigError(f"expected keys and values, got {values!r}")
        cls._refuse_unknown(values)
        for field in dataclasses.fields(cls):
            if field.name not in values and field.default is field.default_factory is dataclasses.MISSING:
                raise ConfigError(f"the key {field.name!r} is missing; add it")
        return cls(**values)

    @classmethod
    def _refuse_unknown(cls, keys: Iterable[Any]) -> None:
        known = [field.name for field in dataclasses.fields(cls)]
        for key in keys:
            if key not in known:
                remedy = suggestion(key, known, f"the keys are {', '.join(known)}")
                raise ConfigError(f"unknown key {key!r}; {remedy}")

    @classmethod
    def parse(cls: type[S], value: Any) -> S:
        """From what a config may hold in the place of these settings."""
        return cls.from_dict(value)

    def to_dict(self) -> dict[str, Any]:
        """Plain values that `parse` turns back into equal settings."""
        return {field.name: plain(getattr(self, field.name)) for field in dataclasses.fields(self)}


def between(bounds: float | Range, draw: Any) -> Any:
    """The value of `bounds` that a uniform `draw` in [0, 1) selects, or an array for an array of draws."""
    return bounds[0] + draw * (bounds[1] - bounds[0]) if isinstance(bounds, tuple) else bounds


def suggestion(given: Any, known: Iterable[Any], otherwise: str) -> str:
    """A question that names the closest of `known`, or the advice `otherwise` if none is close."""
    close = difflib.get_close_matches(str(given).lower(), list(map(str, known)), n=1)
    return f"did you mean {close[0]!r}?" if close else otherwise


def attributes(value: Any) -> dict[str, Any]:
    """What an object was given, as fields or otherwise, without what it has cached."""
    is_cached = {name: isinstance(getattr(type(value), name, None), cached_property) for name in vars(value)}
    return {name: item for name, item in vars(value).items() if not is_cached[name]}


def plain(value: Any) -> Any:
    """`value` with settings as dicts and tuples as lists, ready for YAML or JSON."""
    if isinstance(value, Settings):
        return value.to_dict()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return [plain(item) for item in value] if isinstance(value, tuple | list) else value


def choices(value: Any) -> Any:
    """What the user chose, as plain values for a fingerprint.

    It leaves out paths, so that data may move, and defaults, so that a setting added in a later
    version leaves old checkpoints valid.
    """
    if dataclasses.is_dataclass(value):
        chosen = {name: choices(item) for name, item in attributes(value).items()}
        for field in dataclasses.fields(value):
            default = (
                field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
            )
            if field.metadata.get("path") or chosen.get(field.name) == choices(default):
                chosen.pop(field.name, None)
        return [getattr(value, "name", ""), chosen]
    if isinstance(value, Mapping):
        return {str(key): choices(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [choices(item) for item in value]
    if isinstance(value, numbers.Real | str | None) and not isinstance(value, np.generic):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    # Of a function or a foreign object only the name is the same in every process.
    return value.tolist() if hasattr(value, "tolist") else getattr(value, "__name__", type(value).__name__)


def convert(value: Any, kind: Any) -> Any:
    """`value` as the annotated type `kind`, or a `ConfigError` that says what was expected."""
    origin, options = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return _convert_union(value, options)
    if origin is tuple:
        return _convert_tuple(value, kind)
    if origin in (list, Sequence) and options:
        return list(_convert_tuple(value, types.GenericAlias(tuple, (options[0], ...))))
    if origin in (dict, Mapping) and options and isinstance(value, Mapping):
        return {convert(key, options[0]): _convert_at(key, item, options[1]) for key, item in value.items()}
    if origin is Literal:
        if value in options:
            return value
        remedy = suggestion(value, options, "use one of them")
        raise ConfigError(f"{value!r} is not one of {', '.join(map(str, options))}; {remedy}")
    kind = origin or kind
    if kind in (int, float):
        return _convert_number(value, kind)
    if kind is str and isinstance(value, os.PathLike):
        return os.fspath(value)
    if kind is Any or not isinstance(kind, type) or isinstance(value, kind):
        return value
    if issubclass(kind, Settings):
        return kind.parse(value)
    if kind is np.ndarray and isinstance(value, list | tuple):
        return np.array(value)
    expected = {bool: "true or false", str: "text", dict: "keys and values"}.get(kind, f"a {kind.__name__}")
    raise ConfigError(f"expected {expected}, got {value!r}")


def _convert_at(key: Any, value: Any, kind: Any) -> Any:
    try:
        return convert(value, kind)
    except ConfigError as error:
        raise ConfigError(f"{key}: {error}") from None


def _convert_union(value: Any, options: tuple[Any, ...]) -> Any:
    if value is None and type(None) in options:
        return None
    *others, last = (option for option in options if option is not type(None))
    for option in others:
        try:
            return convert(value, option)
        except ConfigError:
            continue
    return convert(value, last)


def _convert_tuple(value: Any, kind: Any) -> tuple[Any, ...]:
    options = typing.get_args(kind)
    if not isinstance(value, list | tuple | np.ndarray):
        value = [value, value] if kind == Range else [value]
    if options[-1] is Ellipsis:
        options = options[:1] * len(value)
    if len(value) != len(options):
        raise ConfigError(f"expected {len(options)} values, got {plain(value)}")
    items = tuple(map(convert, value, options))
    if kind == Range and items[0] > items[1]:
        raise ConfigError(f"the range {plain(items)} runs backwards; put the lower end first")
    return items


def _convert_number(value: Any, kind: type) -> Any:
    try:
        # Text is allowed because YAML reads 1e-3 as text, and JSON keys always are.
        number = float(value) if isinstance(value, numbers.Real | str) else math.nan
    except (ValueError, OverflowError):
        number = math.nan
    if isinstance(value, bool) or not math.isfinite(number) or (kind is int and not number.is_integer()):
        raise ConfigError(f"expected a {'whole ' if kind is int else ''}number, got {value!r}")
    return kind(value if isinstance(value, numbers.Integral) else number)


_hints: Callable[[type], dict[str, Any]] = cache(typing.get_type_hints)
