"""Fuzzy c-means with a Gaussian kernel."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist, pdist
from sklearn.cluster import kmeans_plusplus

from pulsegate.common.arrays import Floats
from pulsegate.models.lab.base import Transformer, sample_rows
from pulsegate.models.lab.export import GraphBuilder
from pulsegate.models.lab.stages.imfwkca import fuzzy_shares

EPSILON = 1e-4


class KernelClusters(Transformer):
    """Finds `centres_` and `widths_`, and gives memberships. The kernel is as wide as the median distance.

    With the usual `fuzziness` of 2, every centre runs to the mean once there are a dozen columns.
    """

    def __init__(self, clusters: int = 5, fuzziness: float = 1.1, random_state: int | None = 0) -> None:
        self.clusters = clusters
        self.fuzziness = fuzziness
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        features = self._validated(X)
        rows = features[sample_rows(len(features), 5000, self.random_state)]
        distances = pdist(rows[sample_rows(len(rows), 500, self.random_state)])
        self.scale_ = float(np.median(distances[distances > 0])) if distances.any() else 1.0
        self.centres_, _ = kmeans_plusplus(
            rows, min(self.clusters, len(rows)), random_state=self.random_state
        )
        for _ in range(100):
            pulls = self._transform(rows) ** self.fuzziness * self._kernel(rows) + 1e-300
            previous, self.centres_ = self.centres_, pulls.T @ rows / pulls.sum(axis=0)[:, None]
            if np.abs(self.centres_ - previous).max() < 1e-4 * self.scale_:
                break
        pairs = zip(self._transform(rows).T + 1e-300, self.centres_, strict=True)
        self.widths_ = np.sqrt([np.average((rows - centre) ** 2, 0, shares) for shares, centre in pairs])
        return self

    def write_onnx(self, graph: GraphBuilder, rows: str) -> str:
        gaps = graph("Sub", graph("Unsqueeze", rows, [1]), self.centres_)
        kernel = graph(
            "Exp", graph("Div", graph("ReduceSumSquare", gaps, [2], keepdims=0), -2 * self.scale_**2)
        )
        return graph(
            "Softmax", graph("Div", graph("Log", graph("Sub", 1 + EPSILON, kernel)), 1.0 - self.fuzziness)
        )

    def _kernel(self, rows: Floats) -> Floats:
        return np.asarray(np.exp(cdist(rows, self.centres_, "sqeuclidean") / (-2 * self.scale_**2)))

    def _transform(self, features: Floats) -> Floats:
        return fuzzy_shares(1 + EPSILON - self._kernel(features), self.fuzziness)
