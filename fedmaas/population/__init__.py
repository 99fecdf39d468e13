"""Simulated consumers, and how journeys move their satisfaction (equations 5 to 7)."""
