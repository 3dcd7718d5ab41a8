"""Benchmark few-shot multilingual named entity recognition on Slurm clusters."""

__version__ = "0.1.0"
