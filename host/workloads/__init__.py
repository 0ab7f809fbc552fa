"""The built-in workloads. Each folder has one's driver, its `targets` and its `command`."""
