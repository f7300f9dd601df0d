"""Random 3-D scenes, rendered by Mitsuba with exact depth. Lengths are in metres, and y is up."""
