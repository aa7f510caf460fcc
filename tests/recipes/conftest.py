import json
from pathlib import Path

import pytest
import soundfile
import torch

import onthefly_sim as ots
from benchmarks.generated_store import generate_store

pytest.importorskip("jsonargparse", reason="needs the `recipes` extra")

RECIPES = Path(__file__).parents[2] / "recipes"


@pytest.fixture(scope="package", autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="package")
def voices(tmp_path_factory):
    return generate_store(tmp_path_factory.mktemp("recipes") / "store", speakers=16, seconds_per_speaker=20)


@pytest.fixture(scope="package")
def arguments(voices):
    """The options that run shipped configs for a few steps on short, dry sessions."""

    def make(*configs, **options):
        values = {
            "data.store": str(voices),
            "data.val_speakers": 5,
            "data.test_speakers": 5,
            "data.batch_size": 2,
            "data.num_workers": 0,
            "data.val_sessions": 2,
            "data.test_sessions": 2,
            "data.simulation.duration": 4,
            "data.simulation.crop": None,
            "data.simulation.reverb": None,
            "data.simulation.noise": None,
            "data.simulation.sounds": None,
            "trainer.accelerator": "cpu",
            "trainer.precision": "32-true",
            "trainer.max_steps": 2,
            "trainer.accumulate_grad_batches": 1,
            "trainer.val_check_interval": 2,
            "trainer.log_every_n_steps": 1,
            "trainer.enable_progress_bar": False,
            "trainer.enable_model_summary": False,
        } | {key.replace("__", "."): value for key, value in options.items()}
        return [f"--config={RECIPES / config}" for config in configs] + [
            f"--{key}={value if isinstance(value, str | Path) else json.dumps(value)}"
            for key, value in values.items()
        ]

    return make


@pytest.fixture(scope="package")
def labelled(voices, tmp_path_factory):
    """A folder with audio/call0.wav, audio/call1.wav and reference.rttm."""
    folder = tmp_path_factory.mktemp("labelled")
    (folder / "audio").mkdir()
    dataset = ots.SessionDataset(
        ots.Corpus.open(voices), ots.Config(duration=6, speakers=2, silence=0.4), seed=9
    )
    lines = []
    for index in range(2):
        session = dataset.session(index)
        soundfile.write(folder / "audio" / f"call{index}.wav", dataset.collate([session]).audio[0], 16_000)
        lines += [
            f"SPEAKER call{index} 1 {start} {end - start} <NA> <NA> {speaker} <NA> <NA>\n"
            for speaker, start, end in session.segments
        ]
    (folder / "reference.rttm").write_text("".join(lines))
    return folder


@pytest.fixture(scope="package")
def whisper(tmp_path_factory):
    """The folder of a tiny random Whisper that spells byte by byte."""
    from tokenizers.pre_tokenizers import ByteLevel
    from transformers import (
        WhisperConfig,
        WhisperFeatureExtractor,
        WhisperForConditionalGeneration,
        WhisperProcessor,
        WhisperTokenizer,
    )

    from recipes.ts_asr.whisper import PROMPT

    folder = tmp_path_factory.mktemp("whisper")
    vocab = {token: number for number, token in enumerate([*sorted(ByteLevel.alphabet()), "<|endoftext|>"])}
    (folder / "normalizer.json").write_text("{}")
    tokenizer = WhisperTokenizer(vocab=vocab, merges=[], normalizer_file=str(folder / "normalizer.json"))
    tokenizer.add_special_tokens({"additional_special_tokens": list(PROMPT)})
    WhisperProcessor(WhisperFeatureExtractor(), tokenizer).save_pretrained(folder)
    sizes = {"attention_heads": 1, "ffn_dim": 32, "layers": 2}
    config = WhisperConfig(
        vocab_size=len(tokenizer),
        d_model=16,
        **{f"{part}_{name}": size for part in ("encoder", "decoder") for name, size in sizes.items()},
        **dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id"), 256),
        decoder_start_token_id=257,
        begin_suppress_tokens=None,
    )
    torch.manual_seed(0)
    WhisperForConditionalGeneration(config).save_pretrained(folder)
    return str(folder)
