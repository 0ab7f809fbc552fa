"""Imported networks, and single layers."""
