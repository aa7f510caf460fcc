"""The few operations that the CPU and a GPU each do in their own way."""
