"""Whether the turns of the `asr` preset are language, with turns of words and of phrases."""

import argparse
from collections import Counter
from itertools import product

import numpy as np

import onthefly_sim as ots

CLEAN = {
    "reverb": None,
    "noise": None,
    "noise_floor_db": None,
    "effects": {},
    "sounds": None,
    "channel": None,
}
LEAST_WORDS, PAUSE_SECONDS = 4, 0.15
BATCH, GAP_SAMPLES = 12, 4800


def asr_dataset(corpus: ots.Corpus, unit: str) -> ots.SessionDataset:
    config = ots.Config.preset("asr", turn_unit=unit, speed=None, stems=True, **CLEAN)
    return ots.SessionDataset(corpus, config, split="test")


def source_texts(corpus: ots.Corpus) -> dict[str, list[tuple[str, set[int]]]]:
    """By speaker, each utterance's text between spaces, and the places in it after which they pause."""
    found: dict[str, list[tuple[str, set[int]]]] = {}
    for speaker in corpus.speakers:
        for one in corpus.utterances(speaker):
            starts, ends = one.store.words[one.first_word : one.first_word + one.word_count].T
            pauses = np.r_[starts[1:] - ends[:-1] >= PAUSE_SECONDS * one.store.sample_rate, True]
            places = np.cumsum([len(word) + 1 for word in one.text.split()])
            found.setdefault(speaker, []).append((f" {one.text} ", set(places[pauses].tolist())))
    return found


def running_text(corpus: ots.Corpus, unit: str, count: int) -> None:
    """It looks each segment's text up in the source, and uses none of the planner's own records."""
    texts, dataset = source_texts(corpus), asr_dataset(corpus, unit)
    is_running, ends_at_pause, inside = [], [], Counter[str]()
    for session in map(dataset.session, range(count)):
        latest_end = 0.0
        for said in session.transcript.utterances:
            inside[said.text] += said.end <= latest_end
            latest_end = max(latest_end, said.end)
            if len(said.words) >= LEAST_WORDS:
                is_running.append(any(f" {said.text} " in text for text, _ in texts[said.speaker]))
                ends_at_pause.append(_ends_at_pause(said.text.split(), texts[said.speaker]))
    commonest = ", ".join(text for text, _ in inside.most_common(5))
    print(
        f"  {unit:7} {len(is_running)} segments: {np.mean(is_running):.1%} running text, "
        f"{np.mean(ends_at_pause):.1%} end at a pause; backchannels {commonest}"
    )


def _ends_at_pause(words: list[str], texts: list[tuple[str, set[int]]]) -> bool:
    """By the longest ending of `words` that the source has."""
    for first in range(len(words)):
        ending = f" {' '.join(words[first:])} "
        if having := [(text, pauses) for text, pauses in texts if ending in text]:
            return any(text[: place + 1].endswith(ending) for text, pauses in having for place in pauses)
    return False


Clips = list[tuple[np.ndarray, str]]
"""Audio at 16 kHz, and its text."""


def stems(corpus: ots.Corpus, unit: str, count: int, close_gaps: bool) -> Clips:
    """Each speaker's stem: whole, or only their segments with a short pause after each."""
    dataset, found = asr_dataset(corpus, unit), []
    for session in map(dataset.session, range(count)):
        for column, stem in enumerate(dataset.collate([session]).stems[0, : len(session.speakers)].numpy()):
            parts = [
                np.pad(stem[start:end], (0, GAP_SAMPLES))
                for who, start, end in session.timeline
                if who == column
            ]
            found.append(
                (np.concatenate(parts) if close_gaps else stem.copy(), session.transcript.text_of(column))
            )
    return found


def sources(corpus: ots.Corpus, count: int) -> Clips:
    """The utterances that the stems of phrases are from."""
    import soxr

    made = map(asr_dataset(corpus, "phrase").session, range(count))
    segments = [said for one in made for said in one.transcript.utterances if len(said.words) >= LEAST_WORDS]
    used = dict.fromkeys(
        one
        for said in segments
        for one in corpus.utterances(said.speaker)
        if f" {said.text} " in f" {one.text} "
    )
    return [
        (soxr.resample(one.store.samples(one.row) / 32768, one.store.sample_rate, 16000), one.text)
        for one in used
    ]


def error_rate(name: str, clips: Clips, model: str, timestamps: bool) -> float:
    """Without `timestamps`, Whisper often stops at the first long silence."""
    from meeteval.wer import siso_word_error_rate
    from transformers import WhisperForConditionalGeneration, WhisperProcessor, logging

    logging.set_verbosity_error()
    processor, found = WhisperProcessor.from_pretrained(model), []
    whisper = WhisperForConditionalGeneration.from_pretrained(model)
    for first in range(0, len(clips), BATCH):
        audio, texts = zip(*clips[first : first + BATCH], strict=True)
        features = processor(list(audio), sampling_rate=16000, return_tensors="pt").input_features
        tokens = whisper.generate(
            features, language="en", task="transcribe", max_new_tokens=160, return_timestamps=timestamps
        )
        for pair in zip(texts, processor.batch_decode(tokens, skip_special_tokens=True), strict=True):
            found.append(siso_word_error_rate(*map(processor.tokenizer.normalize, pair)))
    total = sum(found)
    print(
        f"  {name:22} {total.error_rate:.1%} of {total.length} words in {len(clips)} clips "
        f"({total.deletions} deleted, {total.insertions} inserted)",
        flush=True,
    )
    return total.error_rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    parser.add_argument("--units", nargs="+", default=["word", "phrase"])
    parser.add_argument("--sessions", type=int, default=500)
    parser.add_argument(
        "--recognised", type=int, default=24, help="sessions whose stems Whisper hears; may be 0"
    )
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument(
        "--timestamps", action="store_true", help="decode with them, as Whisper's command does"
    )
    args = parser.parse_args()
    corpus = ots.Corpus.open(args.store)
    print(f"Segments of {LEAST_WORDS} words or more in {args.sessions} sessions")
    for unit in args.units:
        running_text(corpus, unit, args.sessions)
    if args.recognised:
        print(f"Word errors of {args.model}")
        baseline = error_rate(
            "source utterances", sources(corpus, args.recognised), args.model, args.timestamps
        )
        for unit, close_gaps in product(args.units, [False] if args.timestamps else [False, True]):
            clips = stems(corpus, unit, args.recognised, close_gaps)
            rate = error_rate(f"{unit}s" + ", gaps closed" * close_gaps, clips, args.model, args.timestamps)
            print(f"  {'':22} {rate / baseline:.2f} times the sources'")


if __name__ == "__main__":
    main()
