"""A run's bookkeeping: start, send, settle, advance, sweep."""
