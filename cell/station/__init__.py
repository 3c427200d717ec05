"""A live cell: device protocols, settings, view planning, safety and capture."""
