"""Stand-ins for the layers that many architectures share. `layers` puts them into a model."""
