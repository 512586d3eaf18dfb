"""Seeded homes, a ray caster and a procedural actor."""
