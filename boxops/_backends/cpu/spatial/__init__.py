"""Spatial indexes, which rule out the pairs of boxes that cannot overlap."""
