"""The shopify connector."""
