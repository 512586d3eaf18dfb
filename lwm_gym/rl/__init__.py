"""Training agents with Stable-Baselines3, and exporting episodes for offline learning."""
