"""The method of the COSFIRE paper, and its search over settings."""
