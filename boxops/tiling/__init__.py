"""Detection on large images, tile by tile."""
