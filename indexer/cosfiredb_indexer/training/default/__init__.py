"""The recipe of the shipped model: one embedding, learnt from many views of each source."""
