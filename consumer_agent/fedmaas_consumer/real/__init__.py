"""Real consumers: their profiles, trips and ratings, which never leave this agent."""
