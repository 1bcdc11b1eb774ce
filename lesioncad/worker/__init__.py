"""The analysis process, its client and the installer of its packages. Only `server` runs in that process."""
