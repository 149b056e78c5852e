"""Watch an inbox, and hand what arrives to the reconciler."""
