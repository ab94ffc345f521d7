"""boxops inside compiled graphs. Calls under a compiler import these modules on their own.

Import `boxops.graphs.torch` to load an exported program that has operators of boxops, and
`boxops.graphs.jax` to load one that returns `Detections` or `Match`.
"""
