"""Loads the checkpoints that the authors' code writes."""
