"""The run directory: its lock, records, checkpoints, inference signature and TensorBoard events."""
