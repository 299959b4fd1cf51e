"""A target that exists only in the tests."""
