"""The actor, the critic and their update rules (equations 8 to 11)."""
