from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cell.core.errors import CellError, InputError
from cell.shapes.chain import Chain
from cell.shapes.codebook import Codebook
from cell.shapes.emissions import Discrete, Gaussians, Mixtures
from cell.shapes.hmm import Hmm
from tests.shapes.peer import KINDS, as_hmmlearn, random_hmm, stacked

STATIONARY = {"ergodic": Chain.ergodic(4), "left-right": Chain.left_right(4, reach=2), "cyclic": Chain.cyclic(4, 1)}
TOPOLOGIES = STATIONARY | {"non-stationary": Chain.ergodic(3).non_stationary(4)}


def close(ours, theirs):
    assert_allclose(ours, theirs, rtol=0, atol=1e-8)


def scenario(kind, topology, lengths):
    """A model, and sequences from another."""
    rng = np.random.default_rng(0)
    truth, hmm = (random_hmm(kind, TOPOLOGIES[topology], rng) for _ in range(2))
    return hmm, [truth.sample(length, rng).values for length in lengths]


@pytest.mark.parametrize("topology", STATIONARY)
@pytest.mark.parametrize("kind", KINDS)
def test_it_agrees_with_hmmlearn(kind, topology):
    hmm, sequences = scenario(kind, topology, [30, 1, 600, 7, 30, *range(2, 22)])
    peer, data = as_hmmlearn(hmm, implementation="log"), stacked(sequences)
    paths, (score, states) = hmm.decode(sequences), peer.decode(*data)
    close(hmm.log_likelihoods(sequences), [peer.score(*stacked([sequence])) for sequence in sequences])
    close(np.concatenate(hmm.posteriors(sequences)), peer.predict_proba(*data))
    close(paths.log_probabilities.sum(), score)
    if kind != "discrete":  # repeated symbols make paths tie
        assert_array_equal(np.concatenate(paths.states), states)

    fitted, peer = hmm.fit(sequences, iterations=1).model, peer.fit(*data)
    close(fitted.chain.start, peer.startprob_)
    close(fitted.chain.transitions, peer.transmat_)
    if kind == "discrete":
        close(fitted.emissions.probabilities, peer.emissionprob_)
    elif kind == "mixture":
        before, after = hmm.emissions.components, fitted.emissions.components
        moves = after.means - before.means  # hmmlearn takes this scatter about the old means
        close(fitted.emissions.weights, peer.weights_)
        close(after.means, np.concatenate(peer.means_))
        close(after.covariances + moves[:, :, None] * moves[:, None], np.concatenate(peer.covars_))
    else:
        close(fitted.emissions.means, peer.means_)
        close(fitted.emissions.covariances, peer._covars_)


@pytest.mark.parametrize("topology", TOPOLOGIES)
@pytest.mark.parametrize("kind", KINDS)
def test_it_agrees_with_a_sum_over_all_paths(kind, topology):
    hmm, [sequence] = scenario(kind, topology, [5])
    chain, densities = hmm.chain, np.exp(hmm.emissions.log_densities(sequence))
    paths = np.array(list(product(range(chain.states), repeat=5)))
    transitions = chain.transitions.reshape(-1, chain.states, chain.states)
    passes = np.minimum(range(4), len(transitions) - 1), paths[:, :-1], paths[:, 1:]
    joint = chain.start[paths[:, 0]] * transitions[passes].prod(axis=1) * densities[paths, range(5)].prod(axis=1)
    posterior, counts, decoded = joint / joint.sum(), np.zeros(transitions.shape), hmm.decode([sequence])
    np.add.at(counts, passes, posterior[:, None])

    close(hmm.log_likelihoods([sequence]), np.log(joint.sum()))
    close(hmm.posteriors([sequence])[0], np.tensordot(posterior, np.eye(chain.states)[paths], 1))
    close(decoded.log_probabilities, np.log(joint.max()))
    close(np.log(joint[(paths == decoded.states[0]).all(axis=1)]), np.log(joint.max()))
    close(hmm.fit([sequence], iterations=1).model.chain.transitions * counts.sum(axis=2, keepdims=True), counts)


@pytest.mark.parametrize("topology", TOPOLOGIES)
@pytest.mark.parametrize("kind", KINDS)
def test_training_never_lowers_the_likelihood_and_keeps_the_topology(kind, topology):
    hmm, sequences = scenario(kind, topology, range(25))
    fit = hmm.fit(sequences, iterations=25, tolerance=0)
    assert np.diff(fit.history).min() > -1e-7
    assert fit.history[-1] > fit.history[0] + 10
    assert not fit.model.chain.transitions[hmm.chain.transitions == 0].any()


def test_training_recovers_the_model_that_was_sampled():
    chain = Chain(np.array([0.8, 0.2]), np.array([[0.9, 0.1], [0.3, 0.7]]))
    truth = Hmm(chain, Gaussians(np.array([[0.0, 0], [5, 1]]), np.array([[[1, 0.6], [0.6, 1]], np.eye(2)])))
    rng = np.random.default_rng(1)
    sequences = [truth.sample(20, rng).values for _ in range(300)]
    model = Hmm(Chain.ergodic(2), Gaussians.around(np.concatenate(sequences), 2)).fit(sequences).model
    order = model.emissions.means[:, 0].argsort()
    assert_allclose(model.chain.start[order], chain.start, atol=0.07)
    assert_allclose(model.chain.transitions[order][:, order], chain.transitions, atol=0.04)
    assert_allclose(model.emissions.covariances[order], truth.emissions.covariances, atol=0.12)


def test_a_long_sequence_with_a_wild_outlier_stays_exact():
    hmm, [sequence] = scenario("full", "left-right", [500])
    sequence = np.tile(sequence, (100, 1))
    sequence[0] += 1e3
    assert_allclose(hmm.log_likelihoods([sequence]), as_hmmlearn(hmm, implementation="log").score(sequence), rtol=1e-10)
    close(hmm.posteriors([sequence])[0].sum(axis=1), 1)


@pytest.mark.parametrize("covariances", [np.ones((3, 2)), np.array(3 * [np.eye(2)])])
def test_an_empty_state_stays_as_it_is_and_a_collapsed_one_stops_at_the_floor(covariances):
    emissions = Gaussians(np.array([[0.0, 0], [1, 1], [1e4, 0]]), covariances, least_variance=1e-6)
    fit = Hmm(Chain.ergodic(3), emissions).fit([np.array([[0.0, 0], [0, 0], [1, 1]])] * 3)
    assert fit.converged
    close(fit.model.emissions.means, emissions.means)
    close(fit.model.emissions.covariances, [1e-6 * covariances[0], 1e-6 * covariances[1], covariances[2]])


def test_constant_data_train_to_a_finite_model():
    values = np.full(10, 3.0)
    fit = Hmm(Chain.left_right(3), Mixtures.around(values, 3, 2)).fit([values])
    close(fit.model.emissions.components.means, 3)


def test_an_impossible_sequence_has_no_likelihood_and_an_empty_one_is_certain():
    hmm = Hmm(Chain.left_right(2), Discrete(np.eye(2)))
    sequences = [np.array(symbols, int) for symbols in ([], [0, 1, 0, 0], [0, 1])]
    close(hmm.log_likelihoods(sequences), [0, -np.inf, np.log(0.5)])
    close(hmm.decode(sequences).log_probabilities, [0, -np.inf, np.log(0.5)])
    close(hmm.log_likelihoods(sequences[:1]), [0])
    with pytest.raises(CellError, match="possible"):
        hmm.fit(sequences)


def test_quantised_vectors_train_a_discrete_model():
    rng = np.random.default_rng(0)
    centres, truth = np.array([[0, 0], [9, 0], [0, 9]]), np.arange(90) % 3
    vectors = rng.normal(centres[truth])
    codebook = Codebook.learn(vectors, 3)
    symbols = codebook.quantise(vectors)
    assert_allclose(codebook.centres[symbols], centres[truth], atol=0.6)
    assert Hmm(Chain.cyclic(3, reach=1), Discrete.random(3, 3)).fit([symbols]).log_likelihood > -0.1


@pytest.mark.parametrize(
    ("kind", "sequences", "message"),
    [
        ("discrete", [np.array([0, 8])], "from 0 to 7"),
        ("discrete", [np.array([0.5])], "Codebook"),
        ("full", [np.zeros((4, 2))], "3 finite numbers"),
        ("full", [np.full((4, 3), np.nan)], "3 finite numbers"),
        ("full", np.zeros(4), "list of sequences"),
        ("full", [], "list of sequences"),
    ],
)
def test_wrong_observations_are_refused(kind, sequences, message):
    with pytest.raises(InputError, match=message):
        scenario(kind, "ergodic", [])[0].log_likelihoods(sequences)


def test_wrong_parameters_are_refused():
    with pytest.raises(InputError, match="sum to 1"):
        Chain(np.ones(2), np.eye(2))
    with pytest.raises(InputError, match="2 states"):
        Hmm(Chain.ergodic(2), Discrete.random(3, 4))
