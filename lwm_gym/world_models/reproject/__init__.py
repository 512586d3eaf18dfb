"""The `reproject` world model: remembered frames, moved to a new camera by their depth."""
