"""Running the image operators on arrays and files."""
