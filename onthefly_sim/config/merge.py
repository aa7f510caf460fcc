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
    values = {field.name: getattr(settings, field.name) for field in fields(settings)}
    return type(settings).from_dict(_merged_keys(values, changes))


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
    if isinstance(current, dict) and any(isinstance(item, Settings) for item in current.values()):
        for name in change:
            if change[name] is None and name not in current:
                raise ConfigError(
                    f"there is no {name!r} to remove; {suggestion(name, current, 'check the name')}"
                )
        return {name: item for name, item in _merged_keys(current, change).items() if item is not None}
    return change
