"""What `as_tf1` supplies: removed symbols, contrib, and Python 2."""
