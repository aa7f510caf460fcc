"""Made-up labelled conversations, and naive measures of them. None of it uses the library."""

import numpy as np

TRANSITIONS = ("hold", "switch", "interruption", "backchannel")


def meeting(seed, seconds=600, speakers=3, pause=0.8, early=0.3):
    """(speaker, start, end): turns of 1 to 25 s, some begun `early`, with short remarks inside long ones."""
    rng, segments, now, who = np.random.default_rng(seed), [], 0.5, 0
    while now < seconds:
        length = float(np.clip(rng.lognormal(1.3, 0.8), 1.5, 25))
        segments.append((f"s{who}", round(now, 3), round(now + length, 3)))
        if speakers > 1 and length > 5 and early:
            at = now + rng.uniform(1.5, length - 2.5)
            segments.append((f"s{(who + 1) % speakers}", round(at, 3), round(at + rng.uniform(0.25, 0.6), 3)))
        now += length
        if speakers > 1 and rng.random() < 0.75:
            who = (who + rng.integers(1, speakers)) % speakers
            now += -rng.uniform(0.1, 0.6) if rng.random() < early else rng.exponential(pause)
        else:
            now += 0.3 + rng.exponential(pause)
    return segments


def write_rttm(path, recordings):
    lines = (
        f"SPEAKER {name} 1 {start:.3f} {end - start:.3f} <NA> <NA> {speaker} <NA> <NA>\n"
        for name, segments in recordings.items()
        for speaker, start, end in segments
    )
    path.write_text("".join(lines))
    return path


def transitions(segments):
    """(name, seconds of the turn, seconds from the floor's end to its start) for each turn but the first."""
    (holder, _, floor_end), *others = sorted(segments, key=lambda segment: (segment[1], -segment[2]))
    found = []
    for speaker, start, end in others:
        if end <= floor_end:
            name = "backchannel"
        elif start < floor_end:
            name = "interruption"
        else:
            name = "hold" if speaker == holder else "switch"
        found.append((name, end - start, start - floor_end))
        if name != "backchannel":
            holder, floor_end = speaker, end
    return found


def transition_counts(conversations):
    """[last, next]."""
    counts = np.zeros((4, 4))
    for segments in conversations:
        numbers = [TRANSITIONS.index(name) for name, _, _ in transitions(segments)]
        np.add.at(counts, (numbers[:-1], numbers[1:]), 1)
    return counts


def talkers(segments, seconds):
    """How many talk in each millisecond."""
    count = np.zeros(round(seconds * 1000), np.int8)
    for _, start, end in segments:
        count[round(start * 1000) : round(end * 1000)] += 1
    return count


def ratios(count):
    return np.mean(count == 0), np.sum(count > 1) / np.sum(count > 0)


def windows(segments, seconds):
    """`talkers` of the whole windows up to the last end."""
    count = talkers(segments, max(end for _, _, end in segments))
    size = round(seconds * 1000)
    return list(count[: len(count) // size * size].reshape(-1, size))


def runs(mask):
    """Seconds of each run of True milliseconds, leaving out what is only rounding."""
    lengths = np.diff(np.flatnonzero(np.diff(mask, prepend=False, append=False)))[::2] / 1000
    return lengths[lengths >= 0.005]


def assert_well_formed(session, speakers, most_at_once=None):
    """Everyone is heard, inside the session, and nobody overlaps themself."""
    assert len({speaker for speaker, _, _ in session.segments}) == speakers
    ends = {}
    for speaker, start, end in session.segments:
        assert ends.get(speaker, -1) < start < end <= session.duration
        assert start >= 0
        ends[speaker] = end
    assert talkers(session.segments, session.duration).max() <= (most_at_once or speakers)
