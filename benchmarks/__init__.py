"""Timings, and the plain loop that they and the tests compare against."""
