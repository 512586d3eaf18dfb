"""The diffusion policy that lifts waypoints to joint actions."""
