"""What fills and serves a database: catalogues, training, the daemon, HTTP and the CLI."""
