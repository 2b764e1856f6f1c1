"""Small sample logs."""
