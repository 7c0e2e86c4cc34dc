"""The fast path: the model's own layers, over rows without padding and without repeated work.

It changes how the numbers are reached and never what they are. `proof` checks that for each model.
"""
