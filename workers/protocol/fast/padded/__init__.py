"""For a model that cannot be packed: a row for each text, and the model's own cache between passes.

A recurrent layer would carry one text of a packed row into the next. Other models bias their
attention by distance, or make their own masks.
"""
