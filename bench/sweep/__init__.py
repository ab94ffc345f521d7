"""Every function that computes, through every form of input."""
