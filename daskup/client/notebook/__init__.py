"""The `%%daskup` magic, whose cells run on the head."""
