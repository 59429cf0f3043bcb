"""Statistics, protocols and content helpers that several algorithms share."""
