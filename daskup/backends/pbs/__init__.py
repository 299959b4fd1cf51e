"""The pbs target: one job of OpenPBS or PBS Professional."""
