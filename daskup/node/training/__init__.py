"""What cuML and XGBoost need of a cluster, since they bring networks of their own."""
