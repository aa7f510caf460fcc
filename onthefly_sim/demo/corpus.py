"""The bundled synthetic voices as a corpus."""

from pathlib import Path

from onthefly_sim import __version__
from onthefly_sim.base.cache import cached_folder
from onthefly_sim.corpus.corpus import Corpus
from onthefly_sim.store.layout import VERSION
from onthefly_sim.store.writer import file_checksum

VOICES = Path(__file__).parent / "voices"


def demo_corpus() -> Corpus:
    """Twelve synthetic espeak-ng voices, a minute each, prepared into the cache on first use."""

    def build(folder: Path) -> None:
        from onthefly_sim.ingest.prepare import prepare

        prepare(VOICES, folder / "synthetic", progress=False)

    description = [__version__, VERSION, file_checksum(VOICES / "words.ctm")]
    return Corpus.open(cached_folder("demo-voices", description, build) / "synthetic")
