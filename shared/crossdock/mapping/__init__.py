"""Rules, expressions and transformers: pure functions from record to record."""
