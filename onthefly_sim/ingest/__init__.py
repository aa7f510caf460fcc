"""From audio and alignments, as people have them, to a store."""
