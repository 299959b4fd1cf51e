"""What the user asked for: frozen models and the rules about them, with no I/O."""
