import numpy as np
import pytest
import soundfile

from onthefly_sim.ingest.prepare import prepare
from onthefly_sim.store import layout
from onthefly_sim.store.store import Store

WORDS = [(0.3, 0.6, "one"), (0.6, 1.0, "two"), (1.5, 1.9, "three"), (2.2, 2.6, "four")]


class Workshop:
    """Writes tone bursts with known times under `source`, prepares them, and reads the store back."""

    words = WORDS

    def __init__(self, folder):
        self.source, self.store = folder / "source", folder / "store"
        self.source.mkdir()

    @staticmethod
    def sound(words=WORDS, rate=16000, seconds=3.0, pitch=440):
        time = np.arange(round(seconds * rate)) / rate
        envelope = sum(np.clip(np.minimum(time - a, b - time) / 0.004, 0, 1) for a, b, _ in words)
        return 0.3 * envelope * np.sin(2 * np.pi * pitch * time)

    def audio(self, name, samples=None, rate=16000, **options):
        path = self.source / name
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, self.sound(rate=rate) if samples is None else samples, rate, **options)
        return path

    def text(self, name, content):
        path = self.source / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    @staticmethod
    def ctm_lines(recording, words=WORDS, channel="1", extra=""):
        return "".join(f"{recording} {channel} {a:.3f} {b - a:.3f} {w}{extra}\n" for a, b, w in words)

    @staticmethod
    def textgrid(tiers, seconds=3.0):
        """The long format, as Praat's manual lays it out."""
        lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", "xmin = 0", f"xmax = {seconds}"]
        lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
        for number, (name, words) in enumerate(tiers.items(), 1):
            words = [*words, (words[-1][1], seconds, "")]
            lines += [f"    item [{number}]:", '        class = "IntervalTier"', f'        name = "{name}"']
            lines += [
                "        xmin = 0",
                f"        xmax = {seconds}",
                f"        intervals: size = {len(words)}",
            ]
            for i, (start, end, label) in enumerate(words, 1):
                lines += [
                    f"        intervals [{i}]:",
                    f"            xmin = {start}",
                    f"            xmax = {end}",
                ]
                lines += [f'            text = "{label}"']
        return "\n".join(lines) + "\n"

    def speakers(self, count=3):
        for name in "abcdefgh"[:count]:
            self.audio(f"{name}{name}/{name}1.flac")
            self.text(f"{name}{name}/{name}1.ctm", self.ctm_lines(f"{name}1"))

    def prepare(self, source=None, store=None, **options):
        source = self.source if source is None else source
        return Store(prepare(source, store or self.store, progress=False, **options))

    @staticmethod
    def utterances(store):
        """(speaker, start, end, [(start, end, word)]) with times in the source recording."""
        result = []
        for number, row in enumerate(store.utterances):
            ids = np.arange(row[layout.WORDS]) + row[layout.FIRST_WORD]
            offset = store.origin(number)[1]
            times = np.round(store.words[ids] / store.sample_rate + offset, 3).tolist()
            words = [(*span, text) for span, text in zip(times, store.text(ids), strict=True)]
            end = round(offset + row[layout.SAMPLES] / store.sample_rate, 3)
            result.append((store.speakers[row[layout.SPEAKER]], round(offset, 3), end, words))
        return result

    def spoken(self, store):
        """Each speaker's words."""
        result = {}
        for speaker, _, _, words in self.utterances(store):
            result.setdefault(speaker, []).extend(words)
        return result


@pytest.fixture
def shop(tmp_path):
    return Workshop(tmp_path)
