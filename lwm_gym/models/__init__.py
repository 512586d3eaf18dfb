"""World models, the waypoint policy, costs and checkpoints."""
