"""Scoring a detector by COCO's rules, which hotcoco computes."""
