"""From witnesses to differences. One witness proves nothing: many must agree on one place, from several views."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit

from cell.core.arrays import Array
from cell.inspection.absent import absent_contours
from cell.inspection.foreign import foreign_edges
from cell.inspection.judges import Network, judges
from cell.inspection.result import Difference
from cell.inspection.view import View, typical_pixel
from cell.inspection.witnesses import AROUND, NEAR, Neighbours, Witnesses
from cell.learning.grouping import clusters_of

HEARD = -0.8  # log odds from which a witness puts up a site
PLAIN = 2.5  # log odds beyond which a witness counts once more
REACHES = {"near": 7.0, "around": 16.0, "wide": 40.0}  # pixels within which witnesses are summed
DOUBT, FAIL = 0.0, 2.6  # log odds of a site: in cross-validation, about 14% and 3% of good parts reach these
ONE_PLACE = 14.0  # pixels between the sites of one difference
MOSTLY = 0.85  # the share of its witnesses from which a difference is named after their kind


class Testimony(NamedTuple):
    """Witnesses of one kind, and the log odds that each belongs to a difference."""

    witnesses: Witnesses
    odds: Array


class Sites(NamedTuple):
    """Places that may be on a difference."""

    places: Array
    evidence: dict[str, Array]


def gather(views: Sequence[View]) -> dict[str, Witnesses]:
    """Both kinds of witness, from views of a part at rest."""
    return {"absent": absent_contours(views), "foreign": foreign_edges(views)}


def hear(witnesses: Mapping[str, Witnesses], networks: Mapping[str, Network]) -> dict[str, Testimony]:
    """Each witness judged alone."""
    return {kind: Testimony(some, networks[kind].log_odds(some.evidence)) for kind, some in witnesses.items()}


def sites_of(heard: Mapping[str, Testimony], pixel: float, views: int) -> Sites:
    """A few pixels apart, wherever a witness is believed at all, with the sums of the testimony around them."""
    places = np.vstack([some.places[odds > HEARD] for some, odds in heard.values()])
    places = places[np.unique(np.round(places / (NEAR * pixel)), axis=0, return_index=True)[1]]
    evidence = {"views": np.full(len(places), np.log(views))}
    for kind, (some, odds) in heard.items():
        chances, told = expit(odds), odds > 2 * HEARD
        amounts = some.lengths / np.sqrt(views)
        evidence[f"{kind}_noise"] = np.full(len(places), np.log1p(amounts @ (chances * (1 - chances))))
        for title, reach in REACHES.items():
            counted = told if title == "wide" else np.ones(len(odds), bool)  # the rest are too many to pair
            near = Neighbours.of(places, some.places[counted], reach * pixel)
            sums = {"all": 1.0, "likely": chances, "odds": odds.clip(0), "plain": (odds - PLAIN).clip(0)}
            for name, values in sums.items():
                evidence[f"{kind}_{title}_{name}"] = np.log1p(near.total((amounts * values)[counted]))
        believed = Neighbours.of(places, some.places[odds > 0], AROUND * pixel)
        pairs = np.unique(believed.mine * views + some.views[odds > 0][believed.theirs])
        evidence[f"{kind}_views"] = np.log1p(np.bincount(pairs // views, minlength=len(places)))
    return Sites(places, evidence)


def find_differences(views: Sequence[View]) -> tuple[list[Difference], list[Difference]]:
    """The sure ones and the doubtful ones, each with the plainest first."""
    pixel = typical_pixel(views)
    heard = hear(gather(views), judges())
    sites = sites_of(heard, pixel, len(views))
    odds = judges()["site"].log_odds(sites.evidence)
    places, odds = sites.places[odds > DOUBT], odds[odds > DOUBT]
    clusters = clusters_of(places, ONE_PLACE * pixel)
    sure, doubtful = list[Difference](), list[Difference]()
    for cluster in dict.fromkeys(clusters[np.argsort(-odds, kind="stable")].tolist()):
        members = clusters == cluster
        (sure if odds[members].max() > FAIL else doubtful).append(_described(places[members], heard, pixel, len(views)))
    return sure, doubtful


def _described(sites: Array, heard: Mapping[str, Testimony], pixel: float, views: int) -> Difference:
    tree, amounts = KDTree(sites), {}
    for kind, (some, odds) in heard.items():
        there = (odds > HEARD) & (tree.query(some.places)[0] < AROUND * pixel)
        amounts[kind] = np.bincount(some.views, there * some.lengths * expit(odds), views)
    whole = amounts["absent"] + amounts["foreign"]
    absent = amounts["absent"].sum() / whole.sum()
    middle = sites.mean(axis=0)
    longest = np.linalg.svd(sites - middle, full_matrices=False)[2][0]
    return Difference(
        "missing" if absent > MOSTLY else "extra" if absent < 1 - MOSTLY else "changed",
        middle,
        float(max(np.ptp(sites @ longest), NEAR * pixel)),
        tuple(np.argsort(-whole, kind="stable")[: np.count_nonzero(whole)].tolist()),
    )
