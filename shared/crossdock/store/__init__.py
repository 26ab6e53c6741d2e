"""PostgreSQL, which holds the truth: numbered migrations, and a module per group of tables."""
