"""Plain NumPy and CVXPY statements of what the package computes. They never import it."""
