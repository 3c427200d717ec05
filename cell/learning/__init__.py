"""From frames to a model."""
