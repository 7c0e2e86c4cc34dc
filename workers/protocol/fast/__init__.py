"""The fast paths: the model's own layers, without repeated work and with logits only where needed.

They change how the numbers are reached and never what they are. `proof` checks that for each model.
"""
