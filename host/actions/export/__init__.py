"""`accel features`: a file of dense descriptors for each clip."""
