"""Dataset folders, motion import and task sampling."""
