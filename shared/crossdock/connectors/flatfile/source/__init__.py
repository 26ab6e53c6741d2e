"""Files as a source: which to read, each format's records, and the reader that goes through them."""
