"""Files, databases and frames to Arrow."""
