"""What surrounds a script's loop: options, provenance, metrics, evaluation, reports and plots."""
