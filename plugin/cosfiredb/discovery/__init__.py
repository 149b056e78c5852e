"""Finding what is unusual, and learning what a person finds interesting.

Sources are points in a space of shapes (`space`). A `sample` of them is the `reference` that gives
each a score, which is stored (`scores`) and ranked (`ranking`). A person's `labels` train a
`learner` that ranks by interest (`feedback`), and a classifier that draws up `samples`.
`methods` joins these for the database.
"""
