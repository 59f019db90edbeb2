"""Scores a trained model on other data, says what to collect, and compares trained models."""
