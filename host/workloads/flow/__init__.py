"""Optical flow on arrays, streams and files."""
