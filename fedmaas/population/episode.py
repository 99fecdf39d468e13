"""The size of an episode (Table II): consumers who share the network's seats, and for how long."""

EPISODE_CONSUMERS = 10
EPISODE_STEPS = 100
