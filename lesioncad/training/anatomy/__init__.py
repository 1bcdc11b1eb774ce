"""Training and evaluation of the anatomy model: body coordinates, orientation and nodal stations."""
