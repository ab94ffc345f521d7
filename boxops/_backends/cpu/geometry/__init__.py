"""Kernels that measure and transform boxes."""
