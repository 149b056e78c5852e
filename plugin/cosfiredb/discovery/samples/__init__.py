"""From a project's labels to a list of members whose purity and completeness are known.

A `classifier` gives each galaxy its probability, `lists` makes the tables, `surveying` holds the
statistics of a random audit, `audits` stores one, and `summary` puts it all in words.
"""
