"""Reads motion capture files as motions of our skeleton."""
