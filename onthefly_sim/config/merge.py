"""Changes to settings that leave alone whatever they do not name."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, TypeVar

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.named import Named
from onthefly_sim.base.settings import Settings, suggestion
from onthefly_sim.labels.targets import GRID_KEYS, Targets

S = TypeVar("S", bound=Settings)


def merged(settings: S, changes: Mapping[str, Any]) -> S:
    """A copy of `settings` with `changes`, which may be nested."""
    return type(settings).from_dict(_merged_keys(_values(settings), changes))


def difference(current: Any, wanted: Any) -> Any:
    """The change that turns `current` into `wanted`. Turn models and effects are given whole."""
    if type(current) is not type(wanted) or isinstance(current, Named):
        return wanted
    if isinstance(current, tuple) and len(current) == len(wanted) == 1 and isinstance(current[0], Settings):
        return difference(current[0], wanted[0])
    if not (isinstance(current, Settings) or _holds_settings(current)):
        return wanted
    old, new = _values(current), _values(wanted)
    return {key: difference(old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)}


def _holds_settings(value: Any) -> bool:
    return isinstance(value, dict) and any(isinstance(item, Settings) for item in value.values())


def _values(settings: Any) -> dict[str, Any]:
    if isinstance(settings, dict):
        return settings
    return {field.name: getattr(settings, field.name) for field in fields(settings)}


def _merged_keys(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(values)
    for name, change in changes.items():
        try:
            result[name] = _merged_value(values.get(name), change) if isinstance(change, Mapping) else change
        except ConfigError as error:
            raise ConfigError(f"{name}: {error}") from None
    return result


def _merged_value(current: Any, change: Mapping[str, Any]) -> Any:
    if isinstance(current, Named):
        if change.get(current.name_key, current.name) != current.name:
            return change
        return merged(current, {key: item for key, item in change.items() if key != current.name_key})
    if isinstance(current, Targets) and change.get("format", current.format) != current.format:
        # A new format brings its own grid.
        return merged(current, dict.fromkeys(GRID_KEYS) | dict(change))
    if isinstance(current, Settings):
        return merged(current, change)
    if isinstance(current, tuple) and current and isinstance(current[0], Settings):
        if len(current) > 1:
            raise ConfigError(
                f"there are {len(current)}, so {dict(change)} is ambiguous; give the whole list"
            )
        return [_merged_value(current[0], change)]
    if _holds_settings(current):
        for name in change:
            if change[name] is None and name not in current:
                raise ConfigError(
                    f"there is no {name!r} to remove; {suggestion(name, current, 'check the name')}"
                )
        return {name: item for name, item in _merged_keys(current, change).items() if item is not None}
    return change
