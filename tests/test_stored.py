"""Pickles of every format keep loading. `python -m tests.test_stored` writes new ones."""

import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import quantensor as qt
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from quantensor._estimators import stored
from sklearn.base import clone

from tests.cases import EVERY, make_case

FOLDER = Path(__file__).with_name("stored")


def samples():
    """For each estimator: the fitted model, some rows, and its predictions for them."""
    for case in map(make_case, EVERY):
        yield case.fit(), case.X[:3]
    yield qt.ConformalInterval(qt.PCARegressor()).fit(case.X, case.y), case.X[:3]


class PublicNamesOnly(pickle.Unpickler):
    def find_class(self, module, name):
        assert module == "quantensor" or module.startswith("numpy"), f"{module}.{name}"
        return super().find_class(module, name)


@pytest.mark.parametrize("version", range(1, stored.FORMAT + 1))
def test_stored_models_predict_as_they_did(version):
    found = PublicNamesOnly(io.BytesIO((FOLDER / f"format_{version}.pickle").read_bytes())).load()
    assert {type(model) for model, _, _ in found} == {*EVERY, qt.ConformalInterval}
    for model, X, predictions in found:
        assert_allclose(model.predict(X), predictions, rtol=1e-12)


def test_models_of_the_first_format_print_plot_and_refit():
    for model, X, predictions in pickle.loads((FOLDER / "format_1.pickle").read_bytes()):
        case = make_case(type(getattr(model, "estimator", model)))
        if type(model) in EVERY:
            assert model.summary()["non-zeros"] == np.count_nonzero(model.coef_)
            if model.coef_.shape == X.shape[1:]:
                # It recorded no scales, so its effects stay in the units of the data.
                assert abs(model.strongest_terms(1)["effect"]) == abs(model.coef_).max()
            assert qt.plot.coefficients(model, Figure().subplots()).has_data()
        assert_allclose(pickle.loads(pickle.dumps(model)).predict(X), predictions, rtol=1e-12)
        fresh = clone(model).fit(case.X, case.y)
        if type(model) in EVERY:
            assert vars(fresh).keys() == vars(model).keys()
        assert np.array_equal(model.fit(case.X, case.y).predict(X), fresh.predict(X))


def labelled_inputs():
    """What release 0.1.0 fitted the models of `format_1_labelled.pickle` to."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"dose": rng.normal(size=60), "site": pd.Categorical(np.arange(60) % 3)})
    frame["when"] = np.arange(60).astype("datetime64[D]").astype("datetime64[ns]")
    X = rng.normal(size=(60, 4, 4))
    return [
        (frame[["dose", "site"]], None),
        (frame[["when"]], None),
        (X + X.swapaxes(1, 2), frame[["dose"]]),
    ]


def test_the_first_format_reads_frames_and_lists_terms_as_it_did():
    found = pickle.loads((FOLDER / "format_1_labelled.pickle").read_bytes())
    for (model, predictions, terms), (X, z) in zip(found, labelled_inputs(), strict=True):
        assert_allclose(model.predict(X, z), predictions, rtol=1e-12)
        assert_allclose(
            model.predict(X[:1], z if z is None else z[:1]), predictions[:1], rtol=1e-12
        )
        assert str(model.strongest_terms()) == terms


def test_new_pickles_hold_only_public_names_and_every_attribute():
    for model, X in samples():
        loaded = PublicNamesOnly(io.BytesIO(pickle.dumps(model))).load()
        assert vars(loaded).keys() == vars(model).keys()
        assert np.array_equal(loaded.predict(X), model.predict(X))


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(stored, "FORMAT", stored.FORMAT + 1)
        future = pickle.dumps(qt.QuadraticRegressor())
    with pytest.raises(ValueError, match="upgrade quantensor"):
        pickle.loads(future)


if __name__ == "__main__":
    current = [(model, X, model.predict(X)) for model, X in samples()]
    (FOLDER / f"format_{stored.FORMAT}.pickle").write_bytes(pickle.dumps(current, protocol=4))
