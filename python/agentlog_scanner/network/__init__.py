"""Each HTTP request as a step of its own, which a later run can be served."""
