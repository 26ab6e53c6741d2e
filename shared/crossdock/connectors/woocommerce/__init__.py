"""The woocommerce connector."""
