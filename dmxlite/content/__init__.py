"""The content rowset: building it from nodes, and the summaries that the viewer and the shell render."""
