"""Which files of a folder, a zip or a sheet belong to which split, class and group."""
