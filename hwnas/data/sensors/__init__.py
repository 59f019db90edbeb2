"""Sensors: their kind of input, the parsing of loggers' files, and `SensorFolder`."""
