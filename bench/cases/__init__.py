"""A module for each group. Its `cases(source)` yields what is timed."""
