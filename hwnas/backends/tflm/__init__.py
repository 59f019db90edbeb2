"""The TFLite file of a graph, and the memory that TFLite Micro needs to run it. No torch."""
