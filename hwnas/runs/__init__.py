"""What a run stores: its events, its identity and its folder."""
