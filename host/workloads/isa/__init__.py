"""Training stacked convolutional ISA on video, on any backend."""
