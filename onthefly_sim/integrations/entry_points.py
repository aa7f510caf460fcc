"""Lightning's entry points for a copy of the package that runs from its folder, without being installed.

Without the callback, a Trainer would validate a bare loader on training sessions and say nothing.
"""

import sys
from collections.abc import Iterator
from typing import Any

from onthefly_sim.base.version import __version__

_FILES = {
    "METADATA": f"Name: onthefly_sim\nVersion: {__version__}\n",
    "entry_points.txt": """
[pytorch_lightning.callbacks_factory]
onthefly_sim = onthefly_sim.integrations.lightning_run:for_pytorch_lightning
[lightning.pytorch.callbacks_factory]
onthefly_sim = onthefly_sim.integrations.lightning_run:for_lightning
""",
}


class UninstalledFinder:
    """Finds no module, and our metadata only where no installed copy has any."""

    def find_spec(self, *_: Any) -> None:
        return None

    def find_distributions(self, context: Any = None) -> Iterator[Any]:
        from importlib import metadata

        installed = metadata.MetadataPathFinder().find_distributions(
            metadata.DistributionFinder.Context(name="onthefly_sim")
        )
        if getattr(context, "name", None) is None and next(iter(installed), None) is None:
            methods = {"read_text": lambda _, name: _FILES.get(name), "locate_file": lambda _, path: path}
            yield type("Uninstalled", (metadata.Distribution,), methods)()


def offer() -> None:
    sys.meta_path.append(UninstalledFinder())
