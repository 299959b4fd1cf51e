"""The slurm target's resources."""
