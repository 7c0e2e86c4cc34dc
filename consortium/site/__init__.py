"""The pages. They hold no rules: each calls the service functions of the parts below."""
