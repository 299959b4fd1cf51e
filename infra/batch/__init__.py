"""The resources that the batch systems' targets share."""
