"""The whole path in one run: prepare a store, stream conversations, train on them, and show one."""

from __future__ import annotations

import logging
import os
import shlex
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from onthefly_sim.base.errors import DataError
from onthefly_sim.config.config import Config
from onthefly_sim.corpus.corpus import Corpus
from onthefly_sim.demo import VOICES
from onthefly_sim.export.text import rttm
from onthefly_sim.ingest.prepare import prepare
from onthefly_sim.io.audio_writer import write_audio
from onthefly_sim.preview.page import page
from onthefly_sim.session import Session
from onthefly_sim.simulator import Simulator, whole_number

STEPS, BATCH_SIZE, SECONDS = 150, 8, 10
SHOWN = {"duration": 40, "silence": 0.15, "overlap": 0.15, "noise": {"prob": 1, "snr_db": 25}}
_MARK = ".onthefly-demo"


def run_demo(out: Path, steps: int = STEPS) -> float:
    """Run it in the folder `out`, and return the trained model's frame accuracy on unseen voices."""
    steps = whole_number("steps", steps, 1)
    _claim(out)
    with _cache_in(out / "cache"):
        _say("1/3 Preparing a store from twelve bundled synthetic voices")
        corpus = Corpus.open(prepare(VOICES, out / "store", progress=False))
        _say(
            f"2/3 Training a tiny VAD in Lightning on {steps * BATCH_SIZE:,} conversations, mixed on the fly"
        )
        _say("    (the first run also compiles the simulator)")
        accuracy = _train(corpus, steps)
        _say("3/3 Writing one conversation")
        _show(Simulator(corpus, Config.from_dict(SHOWN)).session(1), out)
    store, exported = (shlex.quote(str(out / name)) for name in ("store", "exported"))
    _say(f"""
Try next:
  onthefly-sim preview {store} --set overlap=0.3 --set speakers=2
  onthefly-sim export {store} {exported} --config diarization --sessions 10
The voices are synthetic. For a real model, prepare real speech:
  onthefly-sim prepare AUDIO_FOLDER STORE --alignments ALIGNMENTS""")
    return accuracy


def _train(corpus: Corpus, steps: int) -> float:
    import pytorch_lightning as pl
    import torch

    from onthefly_sim.demo.vad import TARGETS, TinyVad
    from onthefly_sim.integrations.lightning import SessionDataModule

    settings = {"duration": SECONDS, "speakers": [1, 3], "silence": {"mean": 0.4, "var": 0.01}}
    config = Config.from_dict(settings | {"noise": {"prob": 0.8, "snr_db": [0, 20]}, "targets": TARGETS})
    voices, unseen = corpus.split(validation=3)
    data = SessionDataModule(
        voices, config, BATCH_SIZE, steps * BATCH_SIZE, val_corpus=unseen, val_sessions=64
    )
    torch.manual_seed(0)
    model = TinyVad()
    # A model this small gains nothing from threads, and loses much when the cores are busy.
    torch.set_num_threads(1)
    with _quiet_lightning():
        trainer = pl.Trainer(
            accelerator="cpu",
            max_epochs=1,
            num_sanity_val_steps=0,
            logger=False,
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
        )
        before = trainer.validate(model, data, verbose=False)[0]
        started = time.perf_counter()
        trainer.fit(model, data)
    accuracy = float(trainer.callback_metrics["accuracy"])
    hours = steps * BATCH_SIZE * SECONDS / 3600
    _say(f"    {hours:.1f} hours of audio in {time.perf_counter() - started:.0f} s")
    _say(
        f"    Frame accuracy on three unseen voices: {before['accuracy']:.1%} before, {accuracy:.1%} after "
        f"({before['speech']:.0%} of the frames are speech)"
    )
    return accuracy


def _show(session: Session, out: Path) -> None:
    with (out / "session.wav").open("wb") as file:
        write_audio(file, session.load_audio(), session.sample_rate, "wav")
    (out / "session.rttm").write_text(rttm(session.transcript), "utf-8")
    session.plot(out / "session.png")
    (out / "session.html").write_text(page([session], "Synthetic voices from the demo"), "utf-8")
    uses = {"wav": "the mix", "png": "its labels", "rttm": "the labels as text", "html": "both, in a player"}
    for suffix, use in uses.items():
        _say(f"    {out / 'session'}.{suffix:5} {use}")


def _claim(out: Path) -> None:
    if out.exists() and not (out / _MARK).exists() and (not out.is_dir() or any(out.iterdir())):
        raise DataError(
            f"{out} is not from an earlier demo, so it is left as it is; choose another with --out"
        )
    out.mkdir(parents=True, exist_ok=True)
    (out / _MARK).touch()


@contextmanager
def _cache_in(folder: Path) -> Iterator[None]:
    """Keep the generated noise and matplotlib's font list out of the user's home."""
    names = [name for name in ("ONTHEFLY_SIM_CACHE", "MPLCONFIGDIR") if name not in os.environ]
    os.environ.update(dict.fromkeys(names, str(folder.absolute())))
    try:
        yield
    finally:
        for name in names:
            del os.environ[name]


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Its tips about GPUs and workers do not apply here."""
    logging.disable(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="(pytorch_)?lightning")
            yield
    finally:
        logging.disable(logging.NOTSET)


def _say(text: str) -> None:
    print(text, flush=True)
