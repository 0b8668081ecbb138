"""Estimators: parameters in, named attributes out, and no arithmetic."""
