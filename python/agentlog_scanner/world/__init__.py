"""All that a step can read or change besides values."""
