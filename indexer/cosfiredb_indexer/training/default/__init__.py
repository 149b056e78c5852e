"""The recipe of the shipped model: class bits, shape bits and a vector to re-rank by."""
