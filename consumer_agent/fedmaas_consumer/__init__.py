"""The consumer agent: keeps profiles, trips and budgets, and returns gradients."""
