"""Dataset folders: how recordings are stored, read and split."""
