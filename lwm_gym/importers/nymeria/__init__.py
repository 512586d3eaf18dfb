"""Imports Nymeria, from raw sequences or from the paper's processed layout."""
