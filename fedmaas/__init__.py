"""Personalised journey planning that learns from consumers without collecting their data."""
