"""Event files in, result files out."""
