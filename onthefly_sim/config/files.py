"""Config files and presets on disk."""

from pathlib import Path
from typing import Any

from onthefly_sim.base.errors import ConfigError

PRESETS = Path(__file__).parent / "presets"


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.yaml"))


def preset_path(name: str) -> Path:
    if name.lower() not in preset_names():
        raise ConfigError(f"unknown preset {name!r}; the presets are {', '.join(preset_names())}")
    return PRESETS / f"{name.lower()}.yaml"


def read_yaml(path: Path) -> Any:
    if (values := parse_yaml(path.read_bytes())) is None:
        raise ConfigError("the file is empty; give it at least one key, or {} for the defaults")
    return values


def parse_yaml(text: str | bytes) -> Any:
    """Plain values. A key given twice is an error, where YAML parsers would silently keep the last."""
    import yaml

    class Loader(yaml.SafeLoader):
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
    except yaml.YAMLError as error:
        raise ConfigError(f"not valid YAML: {' '.join(str(error).split())}") from None


def write_yaml(values: dict[str, Any], path: Path) -> None:
    import yaml

    text = yaml.safe_dump(values, sort_keys=False, default_flow_style=None, allow_unicode=True, width=110)
    path.write_text(text, encoding="utf-8")
