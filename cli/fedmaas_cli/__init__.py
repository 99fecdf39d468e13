"""The `fedmaas` command."""
