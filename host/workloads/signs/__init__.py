"""Running the speed-sign detector on files."""
