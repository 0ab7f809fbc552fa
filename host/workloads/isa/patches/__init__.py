"""From clips to the blocks of pixels that a stack learns from and describes."""
