"""The AWS target. `identity`, `layout`, `route` and `target` import without boto3."""
