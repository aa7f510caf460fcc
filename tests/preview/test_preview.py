import base64
import html
import io
import os
import re
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
import soundfile
from matplotlib.colors import to_rgb
from matplotlib.image import imread

import onthefly_sim as ots
from onthefly_sim.cli.main import main
from onthefly_sim.preview.page import page
from onthefly_sim.preview.view import Panel, colour
from onthefly_sim.simulator import Simulator
from onthefly_sim.timeline import Timeline

MARKUP = "</script><img src=x onerror=\"alert('$\\frac$')\">"


class Parsed(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def session(corpus):
    return Simulator(corpus, ots.Config(duration=12, speakers=3, silence=0.2, overlap=0.25)).session(0)


def test_the_page_holds_the_audio_the_words_and_the_ratios(session):
    parsed = Parsed(page([session]))
    source, picture = [values[key] for _, values in parsed.tags for key in ("src", "href") if key in values]
    audio, rate = soundfile.read(io.BytesIO(base64.b64decode(source.removeprefix("data:audio/flac;base64,"))))
    assert rate == 16_000
    assert picture.startswith("data:image/jpeg;base64,")
    np.testing.assert_allclose(audio, session.load_audio(), atol=2**-16, rtol=0)
    starts = [float(values["data-start"]) for _, values in parsed.tags if "data-start" in values]
    assert sorted(starts) == pytest.approx(sorted(word.start for word in session.words), abs=1e-3)
    assert {"20.0%", f"{session.overlap:.1%}", *session.speakers} <= set(parsed.texts)


def test_markup_stays_text(session, monkeypatch, tmp_path):
    monkeypatch.setattr(type(session.stores[0]), "text", lambda _, ids: [MARKUP] * len(ids))
    odd = replace(session, speakers=(MARKUP, "$\\frac$", "a b"))
    parsed = Parsed(page([odd], MARKUP))
    assert [tag for tag, _ in parsed.tags if tag in ("img", "script")] == ["img", "script"]
    assert parsed.texts.count(MARKUP) > 2 * len(session.words)
    [(tag, frame)] = Parsed(odd._repr_html_()).tags
    assert (tag, frame["srcdoc"]) == ("iframe", page([odd]))
    odd.plot(tmp_path / "odd.png")


def test_overlaps_cover_the_delivered_share(session):
    seconds = sum(end - start for start, end in Panel.of(session).overlaps)
    assert seconds == pytest.approx(session.overlap * (1 - session.silence) * session.duration)


def test_the_picture_has_a_lane_for_each_speaker(session, tmp_path):
    pixels = imread(ots.save_preview([session], tmp_path / "one.PNG"))[..., :3]
    covered = np.array([(abs(pixels - to_rgb(colour(column))).max(2) < 0.01).sum() for column in range(3)])
    spoken = np.bincount(session.timeline[:, 0], np.diff(session.timeline[:, 1:])[:, 0])
    np.testing.assert_allclose(covered / covered.sum(), spoken / spoken.sum(), atol=0.02)


def test_the_spectrogram_shows_a_tone_at_its_time_pitch_and_level():
    tone = np.r_[np.zeros(8000), 0.01 * np.sin(2 * np.pi * 2000 * np.arange(8000) / 16_000)].astype(
        np.float32
    )
    picture = Panel.of_recording("tone", tone, 16_000, Timeline.of([], [], []), [], "").spectrogram(20)
    assert not picture[:, :10].any()
    assert picture[:, 15].argmax() / (len(picture) - 1) * 8000 == 2000
    assert picture[:, 15].max() == pytest.approx((105 - 40) / 80, abs=0.01)


def test_recordings_and_exports_are_shown_beside_sessions(store, session, tmp_path):
    def titles(*arguments):
        assert main(["preview", *map(str, arguments), "--sessions=2", f"--out={tmp_path / 'a.html'}"]) == 0
        return re.findall("<h2>(.*?)</h2>", (tmp_path / "a.html").read_text("utf-8"))

    real, export = tmp_path / "real", tmp_path / "export"
    real.mkdir()
    soundfile.write(real / "a<b.wav", session.load_audio()[::2], 8000)
    sessions = ["session-000000", "session-000001"]
    assert titles(store, "--set=duration=4", "--audio", real) == [sessions[0], "a&lt;b", sessions[1]]
    options = ["--set=duration=4", "--sessions=3", "--prefix=kept", "--stems", "--jobs=1"]
    assert main(["export", str(store), str(export), *options]) == 0
    assert titles(export, "--first=1") == ["kept-000001", "kept-000002"]
    assert (tmp_path / "a.html").read_text("utf-8").count('class="lane"') == 8
    assert main(["preview", str(export), "--audio", str(real), f"--out={tmp_path / 'a.png'}"]) == 0


@pytest.mark.parametrize("name", ["preview.html", "preview.png"])
def test_the_command_replaces_only_previews(store, tmp_path, name, capsys):
    silent_crops = ["--set=duration=30", "--set=crop=0.2", "--set=silence=0.85"]
    command = ["preview", str(store), f"--out={tmp_path / name}", *silent_crops]
    assert main(command) == main(command) == 0
    (tmp_path / name).write_text("mine")
    assert main(command) == 1
    assert "left as it is" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--sessions=1000000000", "120 minutes"),
        ("--sessions=0", "sessions"),
        ("--out=a.txt", ".html or .png"),
    ],
)
def test_limits(store, option, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["preview", str(store), option]) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_clicking_in_a_browser(session, tmp_path):
    word = session.words[5]
    driver = """<script>
      const audio = document.querySelector("audio"), tracks = document.querySelector(".tracks");
      const box = tracks.getBoundingClientRect();
      tracks.dispatchEvent(new MouseEvent("click", {clientX: box.left + box.width * SHARE}));
      audio.dispatchEvent(new Event("seeking"));
    </script>""".replace("SHARE", str((word.start + word.end) / 2 / session.duration))
    (tmp_path / "page.html").write_text(page([session]) + driver, "utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    flags += " disable-component-update dump-dom" + " no-sandbox" * (
        hasattr(os, "geteuid") and os.geteuid() == 0
    )
    command = [
        "chromium",
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    found = subprocess.run([*command, (tmp_path / "page.html").as_uri()], capture_output=True, timeout=120)
    document = found.stdout.decode()
    playhead = float(re.search(r'class="playhead" style="left: ([\d.]+)%', document)[1])
    assert word.start < playhead / 100 * session.duration < word.end
    assert (
        f'data-start="{word.start:.3f}" data-end="{word.end:.3f}" class="now">{html.escape(word.text)}<'
        in document
    )
