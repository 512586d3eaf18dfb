"""How far a rollout ends from a goal image."""
