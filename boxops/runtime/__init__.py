"""Threads, and compiling ahead of the first call."""
