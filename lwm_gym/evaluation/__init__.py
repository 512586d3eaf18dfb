"""Runs agents on shared tasks, stores and summarises the results, and measures the models."""
