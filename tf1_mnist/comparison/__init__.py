"""Several runs together: training a set of seeds, grouping runs, and their table and charts."""
