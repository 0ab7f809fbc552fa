"""Training networks on a device: the loop, its checkpoints, imported networks, and `accel finetune`."""
