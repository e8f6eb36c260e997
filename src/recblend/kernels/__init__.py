"""Compiled loops: arrays in, arrays out. Each is serial and frees the GIL; `pool` spreads them over threads."""
