"""The HTTP server of `dmxlite serve`: XMLA, a JSON API and the viewers."""
