"""The line of Python that mends a common mistake, added to the core's message about it."""

import inspect
import math
from collections.abc import Iterator
from contextlib import contextmanager

Shape = tuple[int, ...]

_FILL = (
    ". Drop such rows, or fill each entry with its median: "
    "X = np.where(np.isnan(X), np.nanmedian(X, axis=0), X)"
)


def _triangle(width: int) -> str:
    side = (1 + math.isqrt(1 + 8 * width)) // 2
    if side < 3 or side * (side - 1) != 2 * width:
        return ""
    return (
        f". Its {width} columns could be one triangle of {side}×{side} matrices: "
        "X = np.stack([scipy.spatial.distance.squareform(row) for row in X]) unpacks an upper "
        "triangle, and nilearn.connectome.vec_to_sym_matrix unpacks nilearn's own vectors"
    )


def _hint(message: str, shape: Shape, of_tensors: bool, fitted: Shape | None) -> str:
    if "X contains NaN" in message:
        return _FILL
    if not of_tensors or not message.startswith(("X must have shape", "X has shape")):
        return ""
    if shape == fitted:
        return ". For a single observation, pass X[None]"
    return _triangle(shape[1]) if len(shape) == 2 else ""


@contextmanager
def hinting(shape: Shape, of_tensors: bool, fitted: Shape | None = None) -> Iterator[None]:
    """For a call of the core on `X` of this shape. `fitted` is that of the fit's observations."""
    try:
        yield
    except ValueError as error:
        if hint := _hint(str(error), shape, of_tensors, fitted):
            error.args = (f"{error}{hint}",)
        raise


def refuse_scoring_without_covariates() -> None:
    """Raises if scikit-learn is fitting a fold that it will then score without the covariates.

    It turns any error in scoring into NaN, and a search then returns its first candidate. Only an
    error in `fit` reaches the user, and only the caller's frame shows what the scorer will get.
    """
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_name != "_fit_and_score":
        frame = frame.f_back
    if frame is None or frame.f_globals["__name__"] != "sklearn.model_selection._validation":
        return
    scorer, passed = frame.f_locals.get("scorer"), frame.f_locals.get("score_params") or {}
    scorers = getattr(scorer, "_scorers", {"score": scorer}).values()
    # A function of the user's may find the covariates by itself.
    if "covariates" not in passed and any(
        type(s).__module__.startswith("sklearn") for s in scorers
    ):
        raise ValueError(
            "scikit-learn would score this fit without its covariates. Call "
            "sklearn.set_config(enable_metadata_routing=True) first, and leave scoring=None"
        )
