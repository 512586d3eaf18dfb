"""Planning results, model quality and speed."""
