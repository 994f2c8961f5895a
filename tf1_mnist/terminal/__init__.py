"""Console output, signals and progress, in a terminal or a notebook."""
