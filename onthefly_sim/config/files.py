"""Config files and presets on disk."""

from pathlib import Path
from typing import Any

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.settings import suggestion
from onthefly_sim.io.atomic import atomic_write

PRESETS = Path(__file__).parent / "presets"
OWN_FOLDER = "{config}/"
"""At the start of a path in a config file, this stands for the folder of that file."""

# Far above the largest fitted preset.
MOST_BYTES = 2**22
MOST_VALUES = 10**6
MOST_NESTING = 32


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.yaml"))


def preset_path(name: str) -> Path:
    names = preset_names()
    if name.lower() not in names:
        remedy = suggestion(name, names, "use one of them")
        raise ConfigError(f"unknown preset {name!r}; the presets are {', '.join(names)}; {remedy}")
    return PRESETS / f"{name.lower()}.yaml"


def base_path(name: object, folder: Path) -> Path:
    """What `extends: name` in a file in `folder` refers to: a preset, unless the name has a suffix."""
    if not isinstance(name, str):
        raise ConfigError(f"extends: got {name!r}; name one preset, or a path from this file")
    if not Path(name).suffix:
        return preset_path(name)
    if not (folder / name).is_file():
        raise ConfigError(f"extends: {folder / name} does not exist; name a preset, or a path from this file")
    return folder / name


def read_yaml(path: Path) -> Any:
    if path.stat().st_size > MOST_BYTES:
        raise ConfigError(f"the file is over {MOST_BYTES >> 20} MB, too large for a config; check the path")
    if (values := parse_yaml(path.read_bytes())) is None:
        raise ConfigError("the file is empty; give it at least one key, or {} for the defaults")
    return _with_folder(values, path.absolute().parent)


def _with_folder(value: Any, folder: Path) -> Any:
    if isinstance(value, dict):
        return {_with_folder(key, folder): _with_folder(item, folder) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_folder(item, folder) for item in value]
    is_beside = isinstance(value, str) and value.startswith(OWN_FOLDER)
    return str(folder / value.removeprefix(OWN_FOLDER)) if is_beside else value


def parse_yaml(text: str | bytes) -> Any:
    """Plain values. A key given twice is an error, where YAML parsers would silently keep the last."""
    import yaml

    size = _Size()

    class Loader(yaml.SafeLoader):
        def get_event(self) -> Any:
            size.count(event := super().get_event())
            return event

        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            seen = set()
            for key, _ in node.value:
                if str(key.value) in seen:
                    raise ConfigError(
                        f"line {key.start_mark.line + 1}: {key.value!r} is given twice; keep one"
                    )
                seen.add(str(key.value))
            return super().construct_mapping(node, deep)

    try:
        return yaml.load(text, Loader)
    except ConfigError:
        raise
    except (yaml.YAMLError, ValueError) as error:
        raise ConfigError(f"not valid YAML: {' '.join(str(error).split())}") from None


class _Size:
    """Counts a document's values and levels as if its aliases were written out, while it is parsed."""

    def __init__(self) -> None:
        self.values = self.deepest = 0
        self.anchors: dict[str | None, tuple[int, int]] = {}
        self.unclosed: list[tuple[str | None, int, int]] = []

    def count(self, event: Any) -> None:
        import yaml

        line, depth = f"line {event.start_mark.line + 1}", len(self.unclosed)
        if isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _, _ in self.unclosed):
                raise ConfigError(f"{line}: *{event.anchor} lies inside its own value; remove it")
            values, levels = self.anchors.get(event.anchor, (1, 0))
            self.values, self.deepest = self.values + values, max(self.deepest, depth + levels)
        elif isinstance(event, yaml.CollectionStartEvent):
            self.unclosed.append((event.anchor, self.values, self.deepest))
            self.values, self.deepest = self.values + 1, depth + 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, deepest_before = self.unclosed.pop()
            self.anchors[anchor] = self.values - values_before, self.deepest - depth + 1
            self.deepest = max(self.deepest, deepest_before)
        else:
            self.values += 1
        if self.deepest > MOST_NESTING:
            raise ConfigError(f"{line}: values are nested over {MOST_NESTING} deep; no setting needs that")
        if self.values > MOST_VALUES:
            raise ConfigError(f"{line}: over {MOST_VALUES:,} values, counting aliases; no config needs that")


def as_yaml(values: dict[str, Any]) -> str:
    import yaml

    try:
        return yaml.safe_dump(values, sort_keys=False, default_flow_style=None, allow_unicode=True, width=110)
    except yaml.representer.RepresenterError as error:
        raise ConfigError(
            f"{error.args[-1]!r} cannot be written as YAML; keep this config in Python"
        ) from None


def write_yaml(values: dict[str, Any], path: Path) -> None:
    with atomic_write(path) as draft:
        draft.write_text(as_yaml(values), encoding="utf-8")
