import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from pulsegate.models.bundle import Graph
from pulsegate.models.lab.export import to_onnx
from pulsegate.models.lab.networks.neighbours import NearestNeighbours
from pulsegate.models.lab.networks.rbm import RBM
from pulsegate.models.lab.optimisers import BeeColony, CrowSearch, Genetic
from pulsegate.models.lab.stages.imfwkca import IMFWKCA
from pulsegate.models.lab.stages.kernel_clusters import KernelClusters
from pulsegate.models.lab.stages.resampling import Balance, KMeansOutliers
from pulsegate.models.lab.stages.scaling import ColumnScaler, ColumnStatistics
from pulsegate.models.lab.stages.selection import RankSelector, RecursiveElimination, SwarmSelector
from tests.support.tables import EXCUSED_CHECKS


@pytest.fixture
def two_useful_columns():
    features = np.random.default_rng(0).normal(size=(200, 8))
    return features, (features[:, 2] - features[:, 5] > 0).astype(int)


@pytest.fixture
def blobs():
    return make_blobs(300, centers=[[-3, 0], [3, 0], [0, 5]], cluster_std=0.5, random_state=0)


@pytest.mark.parametrize(
    "stage",
    [ColumnScaler(), RBM(4, 2), IMFWKCA(), KernelClusters(), SwarmSelector(BeeColony(iterations=1))],
    ids=lambda stage: type(stage).__name__,
)
def test_keeps_scikit_learns_conventions(stage):
    check_estimator(stage, expected_failed_checks=EXCUSED_CHECKS, on_skip=None)


def test_statistics_of_shards_add_up_to_those_of_the_whole(two_useful_columns):
    features = np.where(two_useful_columns[0] > 1, np.nan, two_useful_columns[0])
    merged = ColumnStatistics.of(features[:1]) + ColumnStatistics.of(features[1:])
    assert merged.deviation == pytest.approx(np.nanstd(features, axis=0))
    scaled = ColumnScaler("minmax").fit_statistics(merged).transform(features)
    assert scaled == pytest.approx(ColumnScaler("minmax").fit_transform(features))
    assert (scaled.min(), scaled.max()) == pytest.approx((0, 1), abs=1e-6)


def test_one_wild_value_does_not_squash_its_column():
    pressures = np.append(np.linspace(100, 180, 200), 16_020)[:, None]
    assert np.ptp(ColumnScaler("minmax").fit_transform(pressures)[:200]) > 0.45


@pytest.mark.parametrize(
    "selector",
    [
        RankSelector(2),
        RecursiveElimination(2),
        RecursiveElimination(),
        SwarmSelector(),
        SwarmSelector(CrowSearch(iterations=20)),
        SwarmSelector(Genetic(iterations=10), fitness="error"),
    ],
)
def test_selectors_find_the_useful_columns(selector, two_useful_columns):
    pipeline = make_pipeline(selector, LogisticRegression()).fit(*two_useful_columns)
    assert set(np.argsort(selector.scores_)[-2:]) == {2, 5}
    assert selector.support_[[2, 5]].all() and not selector.support_.all()
    assert pipeline.score(*two_useful_columns) > 0.95


@pytest.mark.parametrize(
    "clusters", [IMFWKCA(), IMFWKCA(2.0, 3.0), IMFWKCA(2.0, 1.5), KernelClusters(3, 2.0)]
)
def test_clusterers_recover_blobs_and_export(clusters, blobs):
    features, truth = blobs
    pipeline = make_pipeline(clusters, NearestNeighbours()).fit(features, truth)
    assert len(clusters.centres_) == 3
    assert adjusted_rand_score(truth, clusters.transform(features)[:, -3:].argmax(axis=1)) > 0.95
    exported = Graph(to_onnx([clusters], 2, clusters.transform(features).shape[1]))
    output = exported({"features": features.astype(np.float32)})["probabilities"]
    assert output == pytest.approx(pipeline[:-1].transform(features), abs=1e-4)


def test_contrastive_divergence_learns_the_patterns_that_it_saw():
    rng = np.random.default_rng(0)
    seen = np.repeat(rng.integers(2, size=(600, 2)), 4, axis=1).astype(float)
    rbm = RBM(6).fit(seen)
    assert rbm.score_samples(seen).mean() > rbm.score_samples(rng.permuted(seen, axis=0)).mean() + 2


def test_outlier_removal_deletes_a_small_far_cluster_but_never_a_class(blobs):
    features = np.vstack([blobs[0], np.full((6, 2), 40.0)])
    remover = KMeansOutliers(clusters=4)
    assert remover.fit_resample(features, np.append(blobs[1], [0, 1, 2] * 2))[0] == pytest.approx(blobs[0])
    assert remover.after_.accuracy > remover.before_.accuracy
    assert len(remover.fit_resample(features, np.append(blobs[1], [3] * 6))[0]) == 306
    assert len(remover.fit_resample(*blobs)[0]) == 300


def test_smote_fills_a_tiny_class_with_rows_between_its_own():
    features = np.append(np.arange(20.0), [100, 101])[:, None]
    grown, labels = Balance().fit_resample(features, np.array([0] * 20 + [1] * 2))
    assert list(np.bincount(labels)) == [20, 20]
    assert len(np.unique(grown[labels == 1])) == 20 and np.ptp(grown[labels == 1]) == 1
