"""The model of a part, and its likelihood."""
