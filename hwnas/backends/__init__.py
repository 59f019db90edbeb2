"""Back ends: each prices a graph, writes its files and verifies them."""
