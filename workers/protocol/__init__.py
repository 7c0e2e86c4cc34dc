"""The protocol itself: load, encode, train, choose, test. The only importer of torch."""
