"""Models that roll joint actions out from a state."""
