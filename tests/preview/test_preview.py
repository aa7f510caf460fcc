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
from onthefly_sim.preview.view import colour, overlaps
from onthefly_sim.simulator import Simulator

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
    [source] = [values[key] for _, values in parsed.tags for key in ("src", "href") if key in values]
    audio, rate = soundfile.read(io.BytesIO(base64.b64decode(source.removeprefix("data:audio/flac;base64,"))))
    assert rate == 16_000
    np.testing.assert_allclose(audio, session.load_audio(), atol=2**-16, rtol=0)
    starts = [float(values["data-start"]) for _, values in parsed.tags if "data-start" in values]
    assert sorted(starts) == pytest.approx(sorted(word.start for word in session.words), abs=1e-3)
    assert {"20.0%", f"{session.overlap:.1%}", *session.speakers} <= set(parsed.texts)


def test_markup_stays_text(session, monkeypatch, tmp_path):
    monkeypatch.setattr(type(session.stores[0]), "text", lambda _, ids: [MARKUP] * len(ids))
    odd = replace(session, speakers=(MARKUP, "$\\frac$", "a b"))
    parsed = Parsed(page([odd], MARKUP))
    assert [tag for tag, _ in parsed.tags if tag in ("img", "script")] == ["script"]
    assert parsed.texts.count(MARKUP) > 2 * len(session.words)
    [(tag, frame)] = Parsed(odd._repr_html_()).tags
    assert (tag, frame["srcdoc"]) == ("iframe", page([odd]))
    odd.plot(tmp_path / "odd.png")


def test_overlaps_cover_the_delivered_share(session):
    seconds = sum(end - start for start, end in overlaps(session))
    assert seconds == pytest.approx(session.overlap * (1 - session.silence) * session.duration)


def test_the_picture_has_a_lane_for_each_speaker(session, tmp_path):
    pixels = imread(ots.save_preview([session], tmp_path / "one.PNG"))[..., :3]
    covered = np.array([(abs(pixels - to_rgb(colour(column))).max(2) < 0.01).sum() for column in range(3)])
    spoken = np.bincount(session.timeline[:, 0], np.diff(session.timeline[:, 1:])[:, 0])
    np.testing.assert_allclose(covered / covered.sum(), spoken / spoken.sum(), atol=0.02)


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
