"""What runs: one folder per process."""
