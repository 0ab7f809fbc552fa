"""Contractions as blocked matrix products."""
