"""Chaotic map clustering as a scikit-learn estimator."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from lesioncad.chaos.linkage import Method, link_points
from lesioncad.errors import InvalidArgumentError


class ChaoticMapClustering(ClusterMixin, BaseEstimator):
    """Cluster points by the synchronization of logistic maps coupled between `n_neighbors` nearest neighbors.

    Two neighbors are linked if the mutual information of their maps exceeds `theta` (nats, 0 to ln 2). None selects
    `theta` by cluster stability. `method="distance"` links by distance instead, on the same scale. `random_state` seeds
    the initial states.

    `fit` sets `labels_` (from 0, by decreasing cluster size), `n_clusters_`, `theta_`, `theta_note_` (how `theta_` was
    selected), `plateau_` (the stable range of theta, or None) and `stability_` (a `Stability`).
    """

    def __init__(
        self,
        n_neighbors: int = 20,
        random_state: int | np.random.RandomState | None = 0,
        *,
        theta: float | None = None,
        method: Method = "chaos",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.random_state = random_state
        self.theta = theta
        self.method = method

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Cluster the rows of `X`, shape (n_samples, n_features). `y` is ignored."""
        try:
            points = validate_data(self, X, dtype=np.float64)
        except ValueError as error:
            raise InvalidArgumentError(f"X must be a finite array of shape (n_samples, n_features). {error}") from error
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        self.hierarchy_ = link_points(points, self.n_neighbors, self.method, rng)
        self.stability_ = self.hierarchy_.stability
        self.theta_, self.plateau_, self.theta_note_ = self.hierarchy_.select_threshold()
        if self.theta is not None:
            self.theta_, self.theta_note_ = self.theta, "The threshold was set by the theta parameter."
        self.labels_ = self.labels_at(self.theta_)
        self.n_clusters_ = int(self.labels_.max()) + 1
        return self

    def labels_at(self, theta: float) -> np.ndarray:
        """Return the labels, shape (n_samples,), at the threshold `theta`, without refitting."""
        check_is_fitted(self)
        return self.hierarchy_.labels_at(theta)
