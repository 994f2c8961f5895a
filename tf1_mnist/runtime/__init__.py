"""Sessions, threads, memory limits and GPU set-up."""
