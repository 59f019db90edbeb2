"""The stages of a run: plan, search, train, export and predict."""
