"""The pages on which a delegate joins, logs in and keeps an account."""
