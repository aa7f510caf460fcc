"""A small synthetic corpus, so that the first run needs no download."""
