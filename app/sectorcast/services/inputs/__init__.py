"""The inputs of a use case: decoding, traffic sources, and merging the two."""
