"""A real OpenSSH server, for SFTP."""
