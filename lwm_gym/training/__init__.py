"""Resumable training of the bundled model classes."""
