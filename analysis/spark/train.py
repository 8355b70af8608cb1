"""The MapReduce stages of `train` on Spark: column statistics, k-means, and the scoring of a swarm.

A shard is a run of the blocks that the local engine uses, and the driver adds the blocks' sums in their
order. So even the rounding is the same, however many shards there are.
"""

import operator
from collections.abc import Callable
from functools import reduce
from itertools import chain
from math import ceil
from typing import TypeVar

import numpy as np
from pyspark import RDD, SparkContext
from pyspark.mllib.clustering import KMeans, KMeansModel
from sklearn.metrics import pairwise_distances_argmin

from pulsegate.analysis.spark.session import core_count
from pulsegate.common.arrays import Floats, Ints
from pulsegate.models.lab.networks import population
from pulsegate.models.lab.networks.population import Network, Rows, loss_sums, mean_loss
from pulsegate.models.lab.optimisers import Objective
from pulsegate.models.lab.stages import scaling
from pulsegate.models.lab.stages.resampling import MOST_K_MEANS_STEPS, first_centres
from pulsegate.models.lab.stages.scaling import ColumnStatistics, block_statistics
from pulsegate.models.lab.systems import System

MOST_SHARD_ROWS = 250_000

Table = TypeVar("Table", Floats, Rows)
T = TypeVar("T")


def move_to_spark(spark: SparkContext, system: System, shards: int | None = None) -> None:
    """Give the system Spark's version of each of these stages that it has. By default, a shard a core."""
    stages = SparkStages(spark, shards)
    hooks = {"summariser": stages.summarise, "clusterer": stages.cluster, "scorer": stages.mean_loss}
    system.set_params(**{name: hook for name, hook in hooks.items() if system.get_params().get(name)})


class SparkStages:
    def __init__(self, spark: SparkContext, shards: int | None = None) -> None:
        self._spark, self._shards = spark, shards

    def __deepcopy__(self, memo: object) -> "SparkStages":
        """scikit-learn copies an estimator's parameters for each fold, and there is only one Spark."""
        return self

    def summarise(self, features: Floats) -> ColumnStatistics:
        return _added(self._sharded(features, scaling.BLOCK_ROWS), block_statistics)

    def cluster(self, features: Floats, clusters: int, seed: int | None) -> Ints:
        """MLlib's k-means, from the local engine's first centres and to its end."""
        start = KMeansModel(list(first_centres(features, clusters, seed)))
        rows = self._sharded(features, 1).flatMap(lambda numbered: list(numbered[1]))
        model = KMeans.train(rows, clusters, MOST_K_MEANS_STEPS, epsilon=1e-10, initialModel=start)
        return np.asarray(pairwise_distances_argmin(features, np.array(model.clusterCenters)))

    def mean_loss(self, network: Network, rows: Rows) -> Objective:
        size = population.BLOCK_ROWS
        if len(rows) <= size:  # One block cannot be shared out.
            return mean_loss(network, rows)
        shards, total_weight = self._sharded(rows, size).cache(), float(rows.weights.sum())

        def objective(swarm: Floats) -> Floats:
            def block_losses(shard: Rows) -> list[Floats]:
                return [loss_sums(network, swarm, shard[at : at + size]) for at in range(0, len(shard), size)]

            return _added(shards, block_losses) / total_weight

        return objective

    def _sharded(self, table: Table, block_rows: int) -> RDD[tuple[int, Table]]:
        wanted = max(self._shards or core_count(self._spark), ceil(len(table) / MOST_SHARD_ROWS))
        size = block_rows * ceil(len(table) / block_rows / wanted)
        shards = list(enumerate(table[first : first + size] for first in range(0, len(table), size)))
        # Without the shuffle, every task of every job would carry its shard from the driver again.
        return self._spark.parallelize(shards, len(shards)).partitionBy(len(shards), int)


def _added(shards: RDD[tuple[int, Table]], sums_of_blocks: Callable[[Table], list[T]]) -> T:
    return reduce(operator.add, chain.from_iterable(shards.values().map(sums_of_blocks).collect()))
