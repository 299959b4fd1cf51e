"""How the head changes the cluster's size while it runs."""
