"""New text, tagged from a few examples by the method code that the benchmark measures."""
