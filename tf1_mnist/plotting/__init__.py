"""Figures: what a run and `compare` share, and the plots in a run directory."""
