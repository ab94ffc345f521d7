"""The code that computes. `protocol` says what each backend offers."""
