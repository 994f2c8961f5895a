"""The commands behind the figures in docs/. Run them from the top of a checkout."""
