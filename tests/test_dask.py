"""Two worker processes on loopback give the same results as this process."""

import threading

import dask.array as da
import joblib
import numpy as np
import pytest
import quantensor as qt
from distributed import Client, LocalCluster, get_task_stream
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_score

from tests.cases import make_case

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


def assert_same(remote, local):
    assert_allclose(remote, local, rtol=0, atol=1e-10)


@pytest.mark.parametrize(
    "kind", [qt.QuadraticRegressorCV, qt.PartialQuantileRegressor, qt.SparseLowRankRegressor]
)
def test_folds_and_levels_run_on_the_workers_with_the_data_sent_once(client, kind):
    case = make_case(kind)
    case.model.set_params(
        quantile=[0.3, 0.6] if hasattr(case.model, "cv") else np.arange(1, 20) / 20
    )
    with joblib.parallel_config("dask"), get_task_stream(client) as stream:
        remote = case.fit()
    tasks = [task["key"].split("-")[0] for task in stream.data]
    assert tasks.count("_unbox") == 1
    assert tasks.count("_answer") >= 2
    assert_same(remote.coef_, case.fit().coef_)


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        qt.PartialQuantileRegressor(quantile=[0.3, 0.6], refine=False),
        qt.EnvelopePLSRegressor(ranks=2),
    ],
    ids=["partial", "envelope"],
)
def test_a_dask_array_is_fitted_chunk_by_chunk(client, rng, model, symmetric):
    X, weights, z = (
        rng.standard_normal((203, 5, 5)),
        rng.uniform(size=203).round(1),
        rng.normal(size=203),
    )
    X = (X + X.swapaxes(1, 2) if symmetric else X).astype(np.float32)
    y, weights[:60] = X[:, 0, 1] + rng.standard_normal(203), 0
    chunked = da.from_array(X, chunks=(50, 3, 5))
    remote = model.fit(chunked, y, weights, z).predict(chunked, z)
    assert_same(remote, model.fit(X, y, weights, z).predict(X, z))
    X[170, 1, 2] = np.nan
    with pytest.raises(ValueError, match=r"row 150.*NaN at \[20, 1, 2\]"):
        model.fit(da.from_array(X, chunks=(50, 5, 5)), y)


def test_searches_inside_tasks_do_not_wait_for_each_other(client):
    case = make_case(qt.LinearQuantileRegressorCV)
    with joblib.parallel_config("dask"):
        # There are more outer tasks than slots, and each has jobs of its own.
        remote = cross_val_score(case.model, case.X, case.y, cv=4, n_jobs=-1)
    assert_same(remote, cross_val_score(case.model, case.X, case.y, cv=4))


def test_empty_chunks_are_passed_over(rng):
    case, z = make_case(qt.EnvelopePLSRegressor), rng.choice(["a", "b"], 203)
    chunked = da.from_array(case.X, chunks=((0, 100, 0, 103), 6, 5))
    assert_same(case.fitted(chunked, covariates=z), case.fitted(covariates=z))


@pytest.mark.parametrize("kind", [qt.SparseLowRankRegressor, qt.EnvelopePLSRegressor])
def test_a_mask_is_not_lost(kind):
    case = make_case(kind)
    masked = da.from_array(np.ma.masked_greater(case.X, 2), chunks=(70, 6, 5), asarray=False)
    with pytest.raises(ValueError, match="masked"):
        case.fit(masked)


def test_fitted_models_with_equal_parameters_are_told_apart():
    case = make_case(qt.LinearQuantileRegressor)
    models, chunked = [case.fit(y=case.y + k) for k in (0, 9)], da.from_array(case.X, chunks=70)
    lazy = [chunked.map_blocks(model.predict, drop_axis=1, dtype=float) for model in models]
    assert_same(da.compute(*lazy, scheduler="sync"), [model.predict(case.X) for model in models])


def test_the_bootstrap_survives_the_loss_of_a_worker(client):
    """This stops one of the cluster's workers, so it comes last."""
    case, finished = make_case(qt.SparseLowRankRegressor), threading.Event()

    def stop_a_worker_once_replicates_run():
        def running(dask_scheduler):
            return any(str(key).startswith("_replicate") for key in dask_scheduler.tasks)

        while not finished.wait(0.01):
            if client.run_on_scheduler(running):
                return client.cluster.sync(client.cluster.workers[0].close)
        return None

    stopper = threading.Thread(target=stop_a_worker_once_replicates_run)
    stopper.start()
    with joblib.parallel_config("dask"):
        remote = qt.bootstrap(case.model, case.X, case.y, n_resamples=300)
    finished.set()
    stopper.join()
    assert len(client.nthreads()) == 1
    assert_same(
        remote.replicates, qt.bootstrap(case.model, case.X, case.y, n_resamples=300).replicates
    )


def test_a_smooth_model_is_fitted_on_a_worker_and_predicts_chunk_by_chunk(client):
    case = make_case(qt.SmoothInteractionRegressor)
    with joblib.parallel_config("dask"), get_task_stream(client) as stream:
        remote = case.fit()
    assert "_answer" in [task["key"].split("-")[0] for task in stream.data]
    assert_same(remote.predict(da.from_array(case.X, chunks=(60, -1))), case.fitted())
