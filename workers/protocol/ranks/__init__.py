"""One model on several devices: a process, or rank, for each, with a share of every layer.

All ranks run the same protocol on the same tokens, and differ only in the weights that they hold.
`plan` says which those are, and `shards` and `experts` join their results. Beside this package,
`splitting` compares that with one process, and `group` keeps the ranks in step.
"""
