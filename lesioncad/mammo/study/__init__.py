"""A mammographic study as one examination: landmarks, locations, view pairing, density and scores."""
