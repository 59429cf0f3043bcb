"""Sinks: one module per family of output formats, behind the protocol in `sink.py`."""
