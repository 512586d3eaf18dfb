"""The body and its camera: stateless, batched torch maths."""
