"""Carves the splits that a data set lacks, without cutting a group."""
