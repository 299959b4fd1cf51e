"""What runs inside the Slurm job. It travels as a zip, and needs only what the agent needs."""
