"""Organisations, their delegates and tokens, the bylaws and the audit log."""
