"""The `domains` of a config: named changes to it, each for a share of the sessions."""

import os
from collections.abc import Mapping
from typing import Any

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.settings import convert, plain, suggestion

Domains = dict[str, dict[str, Any]]
"""By name: `prob`, and changes as for `Config.replace`."""

# These keys hold weights, so a change replaces them whole.
_WEIGHTS = ("speakers", "source", "transitions")


def parse_domains(value: Any) -> Domains | None:
    domains = convert(_as_in_a_file(value or {}), Domains)
    for name, domain in domains.items():
        prob = domain.get("prob")
        if isinstance(prob, bool) or not isinstance(prob, int | float) or not 0 <= prob <= 1:
            raise ConfigError(f"{name}: prob: got {prob!r}; give its share of the sessions, from 0 to 1")
        if "domains" in domain:
            raise ConfigError(f"{name}: a domain has no domains of its own; list them beside it")
    if sum(domain["prob"] for domain in domains.values()) > 1 + 1e-9:
        raise ConfigError("a session has one domain at most; make the `prob`s add up to 1 or less")
    return domains or None


def changed_domains(domains: Domains, changes: Mapping[str, Any]) -> Any:
    """`domains` after `changes` to their config. A changed key is no longer theirs, so it holds for all."""
    if not isinstance(own := changes.get("domains", {}), Mapping):
        return own
    result: dict[str, Any] = {name: _without(domain, changes) for name, domain in domains.items()}
    for name, change in own.items():
        if change is not None:
            result[name] = _joined(_without(result.get(name, {}), change), change)
        elif result.pop(name, None) is None:
            remedy = suggestion(name, domains, "check the name")
            raise ConfigError(f"domains: there is no {name!r} to remove; {remedy}")
    return result


def _without(values: Any, changes: Any) -> dict[str, Any]:
    """What is left of nested `values` once `changes` have replaced their part."""
    if not isinstance(values, Mapping) or not isinstance(changes, Mapping) or "model" in changes:
        return {}
    inner = {
        key: _without(values[key], changes[key]) for key in values if key in changes and key not in _WEIGHTS
    }
    return {
        key: inner.get(key, value) for key, value in values.items() if key not in changes or inner.get(key)
    }


def _joined(values: dict[str, Any], changes: Any) -> Any:
    if not values:
        return changes
    return values | {key: _joined(values.get(key, {}), change) for key, change in changes.items()}


def _as_in_a_file(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _as_in_a_file(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_as_in_a_file, value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "__dict__"):
        raise ConfigError(
            f"got a {type(value).__name__}; give keys and values as in a file, or use ots.Blend"
        )
    return plain(value)
