"""The REST routes. They hold no rules: each calls the service functions of the parts below."""
