"""What runs on each host. It travels as a zip, and needs only what the agent needs."""
