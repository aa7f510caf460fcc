"""Models trained on the stream. Each is a package to run with `python -m`, and to copy."""
