"""Pickles of every format keep loading. `python -m tests.test_stored` writes new ones."""

import io
import pickle
from pathlib import Path

import numpy as np
import pytest
import quantensor as qt
from numpy.testing import assert_allclose
from quantensor._estimators import stored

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
