"""Turns motion capture and Nymeria into recordings."""
