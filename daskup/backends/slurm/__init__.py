"""A cluster as one Slurm job, run from the login node or through ssh."""
