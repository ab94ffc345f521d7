"""Making anchors, and fitting them to a data set."""
