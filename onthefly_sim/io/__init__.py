"""Files in and out: audio, text, RTTM, lhotse manifests, ragged arrays and the cache."""
