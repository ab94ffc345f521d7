"""Boxes as the numbers that a network predicts, and back."""
