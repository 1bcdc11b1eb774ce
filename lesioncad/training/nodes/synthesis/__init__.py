"""Simulation and augmentation on the training device, vectorized over a batch of patches.

Positions are [..., 3] millimetres along a shard's i, j and k. Volumes are [batch, k, j, i].
"""
