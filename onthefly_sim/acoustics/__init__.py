"""Rooms and noise: banks that are built once, and what a session draws from them."""
