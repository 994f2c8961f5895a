"""Optimizes a session call by cloning its ops. No original op is modified. See docs/speed.md."""
