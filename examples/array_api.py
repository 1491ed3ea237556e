"""SciPy and scikit-learn compute on nd's arrays. Set SCIPY_ARRAY_API=1 in the environment."""

import numpy as np
import sklearn
from scipy import special
from sklearn.decomposition import PCA

import nd

samples = nd.Generator(1).normal((200, 5), dtype=nd.float64) * nd.asarray([5, 3, 1, 1, 1])

with sklearn.config_context(array_api_dispatch=True), nd.workspace("analysis"):
    scores = PCA(2, svd_solver="full").fit_transform(samples)  # an nd.Array, made by nd's ops
    shares = special.softmax(scores, axis=1).detach()

assert isinstance(shares, nd.Array)
expected = special.softmax(PCA(2, svd_solver="full").fit_transform(np.asarray(samples)), axis=1)
assert np.allclose(shares, expected)
