"""What the targets share that are reached through a shell, here or over SSH."""
