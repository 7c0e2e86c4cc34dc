"""The fast paths: the model's own layers, without repeated work and with logits only where needed.

`packed` is the faster, and `padded` asks less of a model. Both use `kernels` and `head`. They
change how the numbers are reached and never what they are, which `proof` checks for each model.
"""
