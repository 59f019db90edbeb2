"""Boxes and points on pictures, in the formats that labelling tools save."""
