"""Problem 1: the cheapest journeys under each consumer's weights, within the links' capacities."""
