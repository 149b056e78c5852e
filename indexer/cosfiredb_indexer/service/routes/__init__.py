"""The endpoints. A function's docstring is its description in OpenAPI."""
