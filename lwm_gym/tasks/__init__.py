"""Where an episode's start and goals come from."""
