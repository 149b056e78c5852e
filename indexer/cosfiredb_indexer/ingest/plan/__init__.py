"""The one reconciler, which brings a database into agreement with its input.

`intake` enters files in the `ledger` and vets them. For each source, `matching` finds its record
and `steps` decides what it needs. `changes` writes the result, under ids from `naming`, and
`leavers` finds what a sync removes. `reconciler` runs these in turn.
"""
