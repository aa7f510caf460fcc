"""Small references that several test folders share. They use none of the library's arithmetic."""

import numpy as np

import onthefly_sim as ots
from onthefly_sim.simulator import Simulator
from onthefly_sim.store.publish import claim, draft_of
from onthefly_sim.store.writer import StoredUtterance, StoreWriter

FEW_ROOMS = {"prob": 1, "rooms": 4}


def sessions(corpus, count, seed=0, **settings):
    simulator = Simulator(corpus, ots.Config(**settings), seed)
    return [simulator.session(index) for index in range(count)]


def render(corpus, count=3, device="cpu", **settings):
    """The first sessions and their batch. With device="cuda" the GPU's code runs, on the CPU."""
    dataset = ots.SessionDataset(corpus, ots.Config(**settings))
    made = [dataset.session(index) for index in range(count)]
    return made, dataset.collate(made, device).to("cpu")


def activity(session):
    """bool [speakers, samples] from the public segments."""
    active = np.zeros((len(session.speakers), session.length), bool)
    for speaker, start, end in session.segments:
        rate = session.sample_rate
        active[session.speakers.index(speaker), round(start * rate) : round(end * rate)] = True
    return active


def measured_ratios(session):
    count = activity(session).sum(0, dtype=np.int8)
    return np.mean(count == 0), np.sum(count > 1) / np.sum(count > 0)


def decibels(signal):
    return 10 * np.log10(np.mean(np.square(np.asarray(signal, np.float64))))


def write_corpus(path, utterances, sample_rate=16000):
    """A corpus from (speaker, float audio, [(start, end)] in samples), stored untouched."""
    with claim(path), draft_of(path) as draft, StoreWriter(draft, sample_rate) as writer:
        for number, (speaker, audio, words) in enumerate(utterances):
            level = np.sqrt(np.mean(np.concatenate([audio[start:end] for start, end in words]) ** 2))
            text = [f"{speaker}.{number}.{word}" for word in range(len(words))]
            writer.begin_recording(str(number))
            writer.add(
                StoredUtterance(
                    speaker, np.rint(audio * 32768).astype(np.int16), np.array(words), text, level
                )
            )
        writer.finish()
    return ots.Corpus.open(path)
