"""Boxes by themselves: formats, sizes, overlap, losses and resizing."""
