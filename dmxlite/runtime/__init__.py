"""Runs passes over blocks, on the thread pool or on a Dask cluster."""
