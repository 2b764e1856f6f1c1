"""Raw events in, numbers out."""
