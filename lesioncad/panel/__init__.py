"""The Qt parts that both panels share, written for PythonQt."""
