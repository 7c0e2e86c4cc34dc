"""Proposals, ballots and enactment."""
