"""The forecaster node: keeps one provider's demand history and trains on it."""
