"""Estimating a score from few items, given a pool of earlier models that answered them all.

`estimator.Estimator` is the way in. Each method has a module, and is a `method.Method`.

scikit-learn is imported where it is used: that takes seconds, and every server command imports
this package.
"""
