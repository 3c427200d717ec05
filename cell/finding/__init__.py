"""From a frame and models to sightings."""
