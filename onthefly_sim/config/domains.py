"""The `domains` of a config: named changes to it, each for a share of the sessions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.settings import convert, suggestion
from onthefly_sim.config.merge import difference, merged

if TYPE_CHECKING:
    from onthefly_sim.config.config import Config

BATCH_KEYS = ("sample_rate", "targets", "stems", "anechoic")
"""These shape a batch, so all configs whose sessions share one must agree on them."""
_SHARED_KEYS = (*BATCH_KEYS, "enrollment", "domains")
ROUNDING = 1e-9


class Domain(NamedTuple):
    """A share of the sessions, and their config, which has no domains."""

    prob: float
    config: Config


def changed_domains(domains: Mapping[str, Domain], base: Config, changes: Any) -> dict[str, Domain]:
    """`domains` with `changes` by name. None removes one, and a new one starts from `base`."""
    result = dict(domains)
    try:
        for name, change in convert(changes, dict[str, dict[str, Any] | None]).items():
            if name not in domains and "prob" not in (change or ()):
                remedy = suggestion(name, domains, "add it, or check the name")
                raise ConfigError(f"there is no {name!r}, and a new one needs a `prob`; {remedy}")
            if change is None:
                del result[name]
            else:
                result[name] = changed_domain(name, domains.get(name, Domain(0, base)), change)
        if sum(domain.prob for domain in result.values()) > 1 + ROUNDING:
            shares = ", ".join(f"{name} {domain.prob:g}" for name, domain in result.items())
            raise ConfigError(f"the `prob`s ({shares}) add up to over 1; lower some, or set a domain to null")
    except ConfigError as error:
        raise ConfigError(f"domains: {error}") from None
    return result


def changed_domain(name: str, domain: Domain, changes: Mapping[str, Any]) -> Domain:
    changes = dict(changes)
    try:
        if not 0 <= (prob := convert(changes.pop("prob", domain.prob), float)) <= 1:
            raise ConfigError(f"prob: {prob:g} is out of range; use a share from 0 to 1")
        return Domain(prob, merged(domain.config, changes))
    except ConfigError as error:
        raise ConfigError(f"{name}: {error}") from None


def as_changes(domains: Mapping[str, Domain], base: Config) -> dict[str, dict[str, Any]] | None:
    """The value of `Config.domains`: each one's `prob`, and how it differs from `base`."""
    changes = {name: {"prob": prob, **difference(base, config)} for name, (prob, config) in domains.items()}
    for name, own in changes.items():
        if shared := [key for key in _SHARED_KEYS if key in own]:
            raise ConfigError(f"domains: {name}: {shared[0]} is the same for all; set it beside `domains`")
    return changes or None
