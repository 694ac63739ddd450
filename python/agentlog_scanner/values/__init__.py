"""Values: an exact digest, a stored form, and a short preview of each."""
