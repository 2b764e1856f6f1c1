"""Metrics, windows and waiting for labels."""
