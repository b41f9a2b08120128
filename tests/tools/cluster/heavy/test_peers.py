#!/usr/bin/python3
"""Compares `everprof cluster` with scikit-learn and SciPy, on the matrix that it exports.

Run from the tree's root, with BUILD set. Writes TAP.
"""
import csv
import json
import os
import subprocess
import sys
import tempfile
import traceback

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.feature_selection import f_classif
from sklearn.metrics import adjusted_rand_score

BUILD = os.path.abspath(os.environ.get("BUILD", "build"))
FUNCTIONS, KINDS = 25, 4
close = np.testing.assert_allclose


class Ranks:
    """Four kinds of rank, with Poisson noise and differing speeds."""

    def __init__(self, store, n):
        random = np.random.default_rng(n)
        means = np.tile(3000 / np.arange(1, FUNCTIONS + 1), (n, 1))
        means[np.arange(n), np.arange(n) % KINDS] *= 3
        self.counts = random.poisson(means * random.normal(1, 0.04, (n, 1)))
        lines = ["event cpu-clock", "image app path=/opt/solver"]
        lines += [f"symbol app f{j} {0x401000 + 16 * j} 16" for j in range(FUNCTIONS)]
        lines += ["slice 2026-03-01T10:00:00Z"]
        for rank, row in enumerate(self.counts):
            lines += [f"task t pid={rank + 1} job=1 rank={rank}"]
            lines += [f"count t app f{j} {count}" for j, count in enumerate(row)]
        subprocess.run([f"{BUILD}/tests/tools/make_store", store], input="\n".join(lines),
                       text=True, check=True)
        self.store = store
        self.names, self.matrix = self.export()

    def run(self, *flags):
        return subprocess.check_output(
            [f"{BUILD}/everprof", "cluster", "--store", self.store, *flags], text=True)

    def export(self, *flags):
        head, *rows = csv.reader(self.run("--format=csv", *flags).splitlines())
        first = head.index("group") + 1
        return head[first:], np.array([row[first:] for row in rows], dtype=float)

    def cluster(self, *flags):
        """The result, with its labels and its members in the order of the rows."""
        result = json.loads(self.run("--format=json", *flags))
        members = sorted(((member["row"], each["group"], member)
                          for each in result["clusters"] for member in each["members"]))
        _, labels, result["members"] = zip(*members)
        return result, np.array(labels)

    def inertia(self, labels):
        parts = (self.matrix[labels == label] for label in set(labels))
        return sum(((part - part.mean(axis=0)) ** 2).sum() for part in parts)


def test_the_matrix_is_the_samples_on_the_documented_scale(few, _):
    names, raw = few.export("--raw")
    close(raw, few.counts[:, [int(name[1:]) for name in names]])
    c, floor = 0.04, 3 / 8 + (0.005 * np.median(raw.sum(axis=1))) ** 2
    deviation = np.sqrt(raw + (c * raw) ** 2 + floor)
    close(few.matrix, np.log((1 + 2 * c * (c * raw + deviation)) / (1 + 2 * c * floor ** 0.5)) / c)


def test_components_loadings_and_scores_are_those_of_scikit_learn(few, many):
    for ranks in few, many:
        result, _ = ranks.cluster()
        ours, theirs = result["components"], PCA(5, svd_solver="full").fit(ranks.matrix)
        close([each["variance"] for each in ours], theirs.explained_variance_, rtol=1e-6)
        close([each["percent"] for each in ours], 100 * theirs.explained_variance_ratio_, rtol=1e-6)
        loadings = np.array([[entry["loading"] for entry in each["loadings"]] for each in ours])
        signs = np.sign((loadings * theirs.components_).sum(axis=1))
        close(loadings, signs[:, None] * theirs.components_, atol=1e-6)
        close([member["scores"] for member in result["members"]],
              signs * theirs.transform(ranks.matrix), atol=1e-5)


def test_f_ratios_are_those_of_scikit_learn(few, _):
    for flags in [], ["--groups=7"]:
        result, labels = few.cluster(*flags)
        ours = {each["name"]: each["f_ratio"]
                for each in result["features"] + result["other_features"]}
        close([ours[name] for name in few.names], f_classif(few.matrix, labels)[0], rtol=1e-6)


def test_the_groups_that_each_method_chooses_are_those_of_its_peer(few, many):
    for ranks in few, many:
        peers = {"kmeans": KMeans(KINDS, n_init=5, random_state=0).fit_predict(ranks.matrix),
                 "hierarchical": fcluster(linkage(ranks.matrix, "ward"), KINDS, "maxclust")}
        for method, theirs in peers.items():
            for flags in [], [f"--groups={KINDS}"]:
                _, ours = ranks.cluster("--method", method, *flags)
                assert adjusted_rand_score(ours, theirs) == 1


def test_k_means_through_noise_is_a_fixed_point_as_tight_as_that_of_scikit_learn(few, _):
    for k in 2, 7, 12:
        _, labels = few.cluster(f"--groups={k}")
        centres = np.array([few.matrix[labels == label + 1].mean(axis=0) for label in range(k)])
        close(KMeans(k, init=centres, n_init=1).fit_predict(few.matrix) + 1, labels)
        theirs = KMeans(k, n_init=10, random_state=0).fit(few.matrix)
        assert few.inertia(labels) <= 1.02 * theirs.inertia_


def test_a_seed_gives_the_same_groups_again_and_another_seed_others(few, _):
    first, again, other = (few.run("--groups=20", "--format=csv", f"--seed={n}") for n in (3, 3, 4))
    assert first == again != other


def test_the_linkage_and_its_cuts_are_those_of_scipy(few, _):
    theirs = linkage(few.matrix, "ward")
    for k in 2, 7, 12:
        result, labels = few.cluster("--method=hierarchical", f"--groups={k}")
        close(result["linkage"], theirs, rtol=1e-6)
        assert adjusted_rand_score(labels, fcluster(theirs, k, "maxclust")) == 1


def test_a_tree_of_gathered_leaves_has_the_top_of_the_exact_one_and_cuts_as_tight(_, many):
    theirs = linkage(many.matrix, "ward")
    result, labels = many.cluster("--method=hierarchical", "--groups=12")
    assert len(result["linkage"]) == 999
    close(np.array(result["linkage"])[1 - KINDS:, 2:], theirs[1 - KINDS:, 2:], rtol=1e-6)
    assert many.inertia(labels) <= 1.03 * many.inertia(fcluster(theirs, 12, "maxclust"))


def main():
    tests = [(name, test) for name, test in globals().items() if name.startswith("test_")]
    print(f"1..{len(tests)}")
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        few, many = Ranks(f"{folder}/few", 150), Ranks(f"{folder}/many", 2500)
        for place, (name, test) in enumerate(tests, 1):
            title = f"{place} {name[5:].replace('_', ' ')}"
            try:
                test(few, many)
                print("ok", title)
            except (AssertionError, subprocess.CalledProcessError):
                failed = True
                print("not ok", title)
                print("\n".join("# " + line for line in traceback.format_exc().splitlines()))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
