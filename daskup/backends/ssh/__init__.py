"""The ssh target: machines that the user can log in to, with no scheduler and no cloud API."""
