"""What planners share beyond a `Lookahead`: finding the goal, the way there, and costs as a plain function."""
