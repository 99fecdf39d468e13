"""The coordinator: holds the models, picks cohorts and issues sample indices."""
