"""The tests lay out their jobs as the worker's self-check does."""

from workers.selfcheck.trials.jobs import WORDS, founding_protocol, lay_out_job, made_up_items

__all__ = ["WORDS", "founding_protocol", "lay_out_job", "made_up_items"]
