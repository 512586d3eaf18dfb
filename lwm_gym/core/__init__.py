"""Records, protocols and helpers that every layer shares."""
