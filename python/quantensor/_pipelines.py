"""Lets a scikit-learn `Pipeline` stand wherever the estimator at its end can."""

from copy import copy
from typing import Any

from sklearn import config_context
from sklearn.pipeline import Pipeline


def final_step(estimator: Any) -> Any:
    """The estimator at the end of a pipeline, or else the estimator itself."""
    return final_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def unwrap(fitted: Any, X: Any) -> tuple[Any, Any]:
    """The final step of a fitted estimator, and `X` as that step receives it."""
    if not isinstance(fitted, Pipeline):
        return fitted, X
    for _, step in fitted.steps[:-1]:
        if step is not None and step != "passthrough":
            X = step.transform(X)
    return unwrap(fitted[-1], X)


def fit_through(estimator: Any, X: Any, y: Any, **metadata: Any) -> Any:
    """Fits the estimator in place. The `metadata` that are not None go to its final step."""
    prefix, step = "", estimator
    while isinstance(step, Pipeline):
        prefix, step = f"{prefix}{step.steps[-1][0]}__", step[-1]
    given = {prefix + name: value for name, value in metadata.items() if value is not None}
    if not prefix:
        return estimator.fit(X, y, **given)
    # Names with the step's prefix are understood only without metadata routing.
    with config_context(enable_metadata_routing=False):
        return estimator.fit(X, y, **given)


def named_final_step(fitted: Any) -> Any:
    """The final step, with the names of its columns if only the steps before it know them."""
    model = final_step(fitted)
    is_unnamed = getattr(model, "columns_", {"X": True})["X"] is None
    if model is fitted or len(fitted) == 1 or not is_unnamed or model._takes_tensors:
        return model
    try:
        names = fitted[:-1].get_feature_names_out()
    except AttributeError:
        # Not every transformer names its output.
        return model
    if len(names) != model.n_features_in_ or not hasattr(fitted, "feature_names_in_"):
        return model
    model = copy(model)
    model.feature_names_in_ = names
    return model
