"""What runs beside the roles in Kubernetes."""
