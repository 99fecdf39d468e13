"""Wires the roles together, scores the result and writes the report."""
