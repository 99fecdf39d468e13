"""The scheduler: holds the network and its seats, and solves Problem 1."""
