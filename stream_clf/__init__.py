"""Online classification of raw event streams."""
