"""Posed footage in the TUM RGB-D layout."""
