"""Finds the camera that took a goal image, among remembered frames."""
