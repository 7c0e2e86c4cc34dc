"""The protocol itself: load, encode, train, choose, test.

Start at `run`, which is the whole procedure. `encoding`, `adapter`, `training` and `testing` are
its steps. They reach the model through an `Engine`: `plain` is the model's own forward pass, and
`fast` has quicker ways to the same numbers, used only once they have been shown to give them.
"""
