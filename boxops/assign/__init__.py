"""Assigning ground truth to anchors, and the training targets that follow."""
