"""Energy without a board: counts of what a design does, priced by a table."""

from accel.reports.energy.table import EnergyTable, load_energy_table

__all__ = ["EnergyTable", "load_energy_table"]
