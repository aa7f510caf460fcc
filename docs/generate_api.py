"""Writes api.md from the docstrings of the public names: `python docs/generate_api.py`."""

import dataclasses
import inspect
import re
from functools import cached_property
from pathlib import Path
from typing import Any

import onthefly_sim as ots
from onthefly_sim.timeline import Timeline

PAGE = Path(__file__).with_name("api.md")
HEADER = """# API reference

Generated from the docstrings. All names are in `onthefly_sim`, but for `Timeline`, which sessions hold.
The keys of `Config` are under [config](config.md).
"""


def call(name: str, function: Any) -> str:
    """The call with its defaults, and without annotations."""
    parameters = [
        one.replace(annotation=one.empty)
        for one in inspect.signature(function).parameters.values()
        if one.name not in ("self", "cls")
    ]
    return f"{name}{inspect.Signature(parameters)}"


def markdown(docstring: str) -> str:
    """Sections of names become lists. Examples are left to the other pages."""
    text = inspect.cleandoc(docstring).split("\nExample:")[0]
    text = re.sub(r"\n {8,}|(?<=Returns:)\n {4}", " ", text)
    return re.sub(
        r"(?m)^ {4}([\w*, ]+): ", r"- `\1`: ", re.sub(r"(?m)^(Attributes|Args):\n", "", text)
    ).strip()


def members(kind: type) -> list[str]:
    """A table row for each public method and property that the package itself documents."""
    rows: dict[str, str] = {}
    for base in kind.__mro__:
        if not base.__module__.startswith("onthefly_sim.") or base.__module__.startswith("onthefly_sim.base"):
            continue
        for name, member in vars(base).items():
            is_property = isinstance(member, property | cached_property)
            member = member if is_property else getattr(member, "__func__", member)
            if name[0] != "_" and (is_property or inspect.isfunction(member)) and member.__doc__:
                summary = " ".join(member.__doc__.split("\n\n")[0].split()).replace("|", r"\|")
                rows.setdefault(name, f"| `{name if is_property else call(name, member)}` | {summary} |")
    return list(rows.values())


def section(name: str, value: Any) -> str:
    parts, is_class = [f"## {name}"], inspect.isclass(value)
    if not is_class or (
        not dataclasses.is_dataclass(value) and inspect.isfunction(vars(value).get("__init__"))
    ):
        parts.append(f"`{call(name, value.__init__ if is_class else value)}`")
    parts.append(markdown(value.__doc__))
    if is_class and (rows := members(value)):
        parts.append("\n".join(["| | |", "|---|---|", *rows]))
    return "\n\n".join(parts)


def page() -> str:
    names = {name: getattr(ots, name) for name in ots.__all__} | {"Timeline": Timeline}
    return (
        "\n\n".join([HEADER.strip(), *(section(name, names[name]) for name in sorted(names, key=str.lower))])
        + "\n"
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
