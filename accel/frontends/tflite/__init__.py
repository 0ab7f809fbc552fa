"""TFLite models as graphs: `reading` parses a file, and `network` translates it with the `operators`."""
