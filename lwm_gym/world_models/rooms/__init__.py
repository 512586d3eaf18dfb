"""Guesses the bare room round a camera, to fill what no keyframe shows."""
