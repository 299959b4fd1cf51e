"""What runs inside the batch job. It travels as a zip, and needs only what the agent needs."""
