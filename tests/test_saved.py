"""Model files. `scripts/check-languages` passes them between the languages."""

import json
import resource
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import quantensor as qt
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold

STORED = Path(__file__).parent / "stored"
ESTIMATORS = [name for name in qt.__all__ if "Regressor" in name]


def table(rng, rows=120):
    frame = pd.DataFrame({"dose": rng.normal(size=rows), "site": rng.choice(["é", "b", "c"], rows)})
    frame["seen"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 99, rows), "D")
    return frame, frame["dose"] * (1 + (frame["site"] == "b")) + 0.3 * rng.normal(size=rows)


def reloaded(model, folder):
    model.save(folder / "model.json")
    return qt.load(folder / "model.json")


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("levels", [0.4, [0.7, 0.3]], ids=["one level", "two"])
def test_a_model_comes_back_whole(name, levels, rng, tmp_path):
    X, y = table(rng)
    covariates = pd.DataFrame({"age": rng.normal(size=120), "sex": rng.choice(["f", "m"], 120)})
    if not name.startswith(("Linear", "Quadratic", "Smooth")):
        values = y.to_numpy()[:, None, None] * np.eye(3, 2) + rng.normal(size=(120, 3, 2))
        X = xr.DataArray(values, {"band": ["low", "high"]}, ("row", "region", "band"))
    model = getattr(qt, name)()
    if "quantile" in model.get_params():
        model.set_params(quantile=levels)
    loaded = reloaded(model.fit(X, y, covariates=covariates), tmp_path)

    assert type(loaded) is type(model)
    assert_equal(vars(loaded), {k: v for k, v in vars(model).items() if k != "recipes_"})
    assert_array_equal(loaded.predict(X, covariates), model.predict(X, covariates))
    assert str(loaded.strongest_terms()) == str(model.strongest_terms())


def test_flat_rows_with_covariates_and_a_splitter(rng, tmp_path):
    X = rng.normal(size=(80, 8))
    model = qt.PartialQuantileRegressor(shape=(3, 2), cv=KFold(3)).fit(X, X[:, 0] + X[:, 7])
    loaded = reloaded(model, tmp_path)
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert loaded.cv == qt.PartialQuantileRegressor().cv


@pytest.mark.parametrize("kind", ["linear", "quadratic", "smooth", "tensor"])
def test_files_of_version_1_predict_as_they_did(kind):
    path = STORED / f"version_1_{kind}.json"
    example = json.loads(path.read_text())["example"]
    X = pd.DataFrame(example["X"]) if kind != "tensor" else example["X"]
    assert_allclose(qt.load(path).predict(X), example["predictions"], rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2, "fits": "of a new kind"}, "version 2.*upgrade"),
        ({"format": "other"}, "not a sound model file"),
        ({"estimator": "os.system"}, "no estimator called"),
        ({"estimator": "QuadraticRegressor"}, "not those of a QuadraticRegressor"),
        ({"shape": [4]}, r"of shape \[4\]"),
        ({"quantile": [0.5]}, "one object for each level"),
        ({"columns": {"X": []}}, "columns do not match"),
        ({"fits": [{"__class__": 1}] * 2}, "no attribute"),
    ],
)
def test_a_wrong_file_is_refused_with_the_reason(change, message, tmp_path):
    document = json.loads((STORED / "version_1_linear.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps(document | change))
    with pytest.raises(ValueError, match=message):
        qt.load(tmp_path / "model.json")


def test_a_file_that_is_absent_or_too_large(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        qt.load(tmp_path / "absent")
    with (tmp_path / "large").open("wb") as file:
        file.truncate(2**31)
    with pytest.raises(ValueError, match="may hold"):
        qt.load(tmp_path / "large")


def test_a_failed_save_leaves_the_old_file_whole(tmp_path):
    path, model = tmp_path / "model.json", qt.load(STORED / "version_1_smooth.json")
    path.write_text("old")
    with pytest.raises(NotFittedError):
        qt.LinearQuantileRegressor().save(path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            model.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]
