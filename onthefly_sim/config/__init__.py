"""The settings of a simulation, their files and their presets."""
