"""The signing keys, and the manifests and bundles that they sign."""
