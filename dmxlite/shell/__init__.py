"""The `dmxlite` command: the script runner and the interactive shell."""
