"""Random HMMs, and the same model in hmmlearn."""

import numpy as np
from hmmlearn import hmm as hmmlearn

from cell.shapes.chain import Chain, shares
from cell.shapes.emissions import Discrete, Gaussians, Mixtures
from cell.shapes.hmm import Hmm

KINDS = ["discrete", "diag", "full", "mixture"]


def random_hmm(kind, topology, rng, dimensions=3):
    """Random parameters of that kind, with the zeros of the chain `topology`."""
    states = topology.states
    start, transitions = (shares(p * rng.uniform(0.2, 1, p.shape), p) for p in (topology.start, topology.transitions))
    count = 2 * states if kind == "mixture" else states
    roots = rng.normal(0, 0.4, (count, dimensions, dimensions))
    covariances = rng.uniform(0.5, 1, (count, dimensions)) if kind == "diag" else roots @ roots.mT + np.eye(dimensions)
    emissions = Gaussians(rng.normal(0, 1.5, (count, dimensions)), covariances)
    if kind == "discrete":
        emissions = Discrete(rng.dirichlet(np.ones(8), states))
    if kind == "mixture":
        emissions = Mixtures(rng.dirichlet([5, 5], states), emissions)
    return Hmm(Chain(start, transitions), emissions)


def as_hmmlearn(hmm, iterations=1, implementation="scaling"):
    """With its priors off, so that it too finds the maximum of the likelihood."""
    emissions, states = hmm.emissions, hmm.chain.states
    options = {"init_params": "", "n_iter": iterations, "tol": -np.inf, "implementation": implementation}
    if isinstance(emissions, Discrete):
        peer = hmmlearn.CategoricalHMM(states, n_features=emissions.probabilities.shape[1], **options)
        peer.emissionprob_ = emissions.probabilities.copy()
    elif isinstance(emissions, Gaussians):
        peer = hmmlearn.GaussianHMM(states, "diag" if emissions.diagonal else "full", covars_prior=0, **options)
        peer.means_, peer.covars_ = emissions.means.copy(), emissions.covariances.copy()
    else:
        peer = hmmlearn.GMMHMM(states, 2, covariance_type="full", **options)
        peer._init = lambda *_: peer._init_covar_priors() or peer._fix_priors_shape()  # skips a k-means it ignores
        peer.weights_, peer.n_features = emissions.weights.copy(), emissions.components.means.shape[1]
        peer.means_, peer.covars_ = (
            np.array(np.split(array, states))
            for array in (emissions.components.means, emissions.components.covariances)
        )
    peer.startprob_, peer.transmat_ = hmm.chain.start.copy(), hmm.chain.transitions.copy()
    return peer


def stacked(sequences):
    """The two arguments in which hmmlearn takes sequences."""
    return np.column_stack([np.concatenate(sequences)]), [len(sequence) for sequence in sequences]
