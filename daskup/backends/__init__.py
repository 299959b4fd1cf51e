"""How each target's machines are started, reached and stopped, without Pulumi."""
