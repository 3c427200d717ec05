"""Fitting a judge by penalised maximum likelihood. Each weight keeps the sign that its evidence must have."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from cell.finding.fit import FIT_EVIDENCE
from cell.finding.fusion import Agreement
from cell.finding.recognition import ANSWER_EVIDENCE, EVIDENCE, Blemishes, Dispute
from cell.finding.screening import Glimpse
from cell.finding.sifting import SIFTING_EVIDENCE
from cell.finding.track import TRACK_EVIDENCE

JUDGES = {  # names, and vetoes
    "screening": (Glimpse._fields, 1),
    "sifting": (SIFTING_EVIDENCE, 1),
    "ranking": (FIT_EVIDENCE, 1),
    "locating": (EVIDENCE, 3),
    "rivals": (Dispute._fields, 0),
    "scanned_rivals": (Dispute._fields, 0),
    "answering": (ANSWER_EVIDENCE, 2),
    "flaws": (("mismatch",), 0),
    "fusing": (Agreement._fields, 0),
    "tracking": (TRACK_EVIDENCE, 1),
}
FOR = """
    found found_loosely clarity outer_found inner_found weakest_side rim_inside colours_agree hues_agree shading
    familiar explained seating disputed_found clearly_found odds lead colours best_view other_views_for likelihood
    amount outer_share colours_within colours_inside plain_within plain_inside weaker relief relief_amount
    regions
"""
AGAINST = """
    misfit outer_missing inner_missing missing_patch missing_feature rim_outside spill_patch gap_patch cut_off
    colours_differ hues_differ mottling chroma_scatter pose_std table_misfit running_on foreign foreign_patch
    unlearned unlearned_patch disputed_missing clearly_missing other_views_against surprise vagueness decline
    colours_outside plain_outside thinness clash conflict mismatch blending guessed_rest
"""
PENALTY, RIVALS_PENALTY = 5.0, 20.0  # on the squared weights of standardised evidence; rivals come many to a part
UNFORESEEN, WORST_MISMATCH = 0.12, 10.0  # such twins for each right answer, and the greatest of their flaws
SLIGHT_PENALTY = 0.02  # on the log odds of other judges
RARE_PENALTY = 2.0  # on those that only a few cases determine


def fitted(question, rows):
    """The judge's entry in the weights file, from rows of label, weight and evidence."""
    (names, vetoes), rows = JUDGES[question], np.array(rows, float)
    labels, weights, evidence = rows[:, 0], rows[:, 1], rows[:, 2:]
    through_zero = question.endswith(("rivals", "fusing"))  # equal rivals are even, and one view fused is that view
    middle = np.zeros(len(names)) if through_zero else np.average(evidence, axis=0, weights=weights * labels)
    scale = evidence.std(axis=0) + 1e-3
    design = np.column_stack([np.ones(len(rows)), (evidence - middle) / scale])
    signs = np.array([0] + [(name in FOR.split()) - (name in AGAINST.split()) for name in names])
    bounds = [(0 if sign > 0 else None, 0 if sign < 0 else None) for sign in signs]
    bounds[0] = (0, 0) if through_zero else bounds[0]
    if question == "fusing":
        bounds[1 + names.index("best_view")] = (scale[names.index("best_view")],) * 2
    penalty = np.array([0, *(_penalty(question, name) for name in names)])

    def loss(flat):
        table = flat.reshape(1 + vetoes, -1)
        sums = design @ table.T
        odds = sums[:, 0] - np.logaddexp(0, -sums[:, 1:]).sum(axis=1)
        slopes = (weights * (expit(odds) - labels))[:, None] * np.column_stack(
            [np.ones(len(odds)), expit(-sums[:, 1:])]
        )
        total = weights @ (np.logaddexp(0, odds) - labels * odds) + (penalty * table**2).sum()
        return total, (slopes.T @ design + 2 * penalty * table).ravel()

    random = np.random.default_rng(0)
    starts = [(signs * random.uniform(0, 0.5, (1 + vetoes, len(signs)))).ravel() for _ in range(1 + vetoes)]
    results = [
        minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds * (1 + vetoes), tol=1e-6) for start in starts
    ]
    table = min(results, key=lambda result: result.fun).x.reshape(1 + vetoes, -1)
    slopes = table[:, 1:] / scale
    columns = np.column_stack([table[:, 0] - slopes @ middle, slopes]).T
    return {name: (column.round(3) + 0.0).tolist() for name, column in zip(("constant", *names), columns, strict=True)}


def with_unforeseen(answers):
    """The rows of `flaws`. Generated twins differ by little, but a real one may differ by any amount."""
    answers = np.array(answers, float)
    right = answers[answers[:, 0] == 1, 2 + ANSWER_EVIDENCE.index("mismatch")]
    twins = np.random.default_rng(0).uniform(0, WORST_MISMATCH, len(right))
    return [(1, 1, mismatch) for mismatch in right[right > 0]] + [(0, UNFORESEEN, mismatch) for mismatch in twins]


def _penalty(question, name):
    if question.endswith("rivals"):
        return RIVALS_PENALTY
    if question != "answering":
        return RARE_PENALTY if question in ("flaws", "fusing") else PENALTY
    return RARE_PENALTY if name in Blemishes._fields else SLIGHT_PENALTY
