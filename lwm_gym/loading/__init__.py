"""Turns names, paths and hub ids into models, policies and objectives."""
