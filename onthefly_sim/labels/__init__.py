"""Frame targets from a timeline."""
