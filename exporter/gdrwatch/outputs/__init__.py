"""What people and Prometheus read: metrics, HTTP, JSON and the terminal."""
