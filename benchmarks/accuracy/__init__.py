"""Measures dmxlite's defaults beside its peers on real data. Run `python -m benchmarks.accuracy --help`.

It calls only the public API of dmxlite, so it also measures an earlier release.
"""
