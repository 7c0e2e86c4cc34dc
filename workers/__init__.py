"""The machines that train and test models. No Django, no database, no signing key."""
