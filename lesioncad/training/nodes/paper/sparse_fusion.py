"""Sparse logistic regression by type-II maximum likelihood: the paper's equation 4."""

import numpy as np
from scipy.special import expit

_PRUNED_PRECISION = 1e5
_BIAS_PRECISION = 1e-6


def fit_sparse_fusion(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return a weight for each column of `scores`, most of them exactly 0, and then the bias.

    The inner loop finds the most probable weights under the prior. The outer one moves each weight's prior precision
    to where the Laplace approximation of the evidence is highest, and drops weights whose prior variance goes to 0.
    """
    design = np.column_stack([scores, np.ones(len(scores))])
    weights, precision = np.zeros(design.shape[1]), np.full(design.shape[1], 1e-2)
    for _ in range(300):
        precision[-1] = _BIAS_PRECISION
        is_active = precision < _PRUNED_PRECISION
        weights[~is_active] = 0
        weights[is_active], variance = _find_posterior_mode(
            design[:, is_active], labels, weights[is_active], precision[is_active]
        )
        previous = precision.copy()
        effective_count = (1 - precision[is_active] * variance).clip(1e-12)
        precision[is_active] = (effective_count / (weights[is_active] ** 2 + 1e-300)).clip(1e-4)
        if np.abs(np.log(precision / previous))[:-1].max() < 1e-3:
            break
    return weights


def _find_posterior_mode(
    design: np.ndarray, labels: np.ndarray, weights: np.ndarray, precision: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior mode, found by damped Newton steps, and each weight's posterior variance."""

    def compute_cost(trial: np.ndarray) -> float:
        margin = design @ trial
        return float((np.logaddexp(0, margin) - labels * margin).sum() + precision @ trial**2 / 2)

    for _ in range(50):
        probability = expit(design @ weights)
        covariance = np.linalg.inv(design.T * (probability * (1 - probability)) @ design + np.diag(precision))
        step = covariance @ (design.T @ (labels - probability) - precision * weights)
        while compute_cost(weights + step) > compute_cost(weights) + 1e-9:
            step /= 2
        weights = weights + step
        if np.abs(step).max() < 1e-5:
            break
    return weights, np.diag(covariance)
