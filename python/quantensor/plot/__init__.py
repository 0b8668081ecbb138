"""Figures of fitted models, with Matplotlib (`pip install "quantensor[plot]"`).

Each function draws on the axes that it is given, or on new ones, and returns them. A `Pipeline` may
stand for the model at its end.
"""

from quantensor.plot._calibration import calibration
from quantensor.plot._effects import effects
from quantensor.plot._factors import factors
from quantensor.plot._maps import coefficients, interactions, panels
from quantensor.plot._search import coefficient_path, cv_surface
from quantensor.plot._tests import associations, quantile_process, term_intervals

__all__ = [
    "associations",
    "calibration",
    "coefficient_path",
    "coefficients",
    "cv_surface",
    "effects",
    "factors",
    "interactions",
    "panels",
    "quantile_process",
    "term_intervals",
]
