"""The paper's experiments, on any models and data."""
