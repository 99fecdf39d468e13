"""Timings beside the peers. Each module with a `main` prints Markdown tables."""
