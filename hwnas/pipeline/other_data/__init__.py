"""Reads other labelled data for a trained model, and tells what its run has seen of it."""
