"""Following CT lesions over time: registration, tracking and the RECIST 1.1 response."""
