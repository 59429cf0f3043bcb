"""Renders a trained model as a self-contained HTML page."""
