"""Reads the mining structures of an SSAS project."""
