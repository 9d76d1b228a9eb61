"""Classify held-out town names by edit distance, and Iris flowers by their measurements."""

import csv
from pathlib import Path
from typing import Any

from sklearn.model_selection import train_test_split

from knnkit import Neighbors, simd
from knnkit.threads import count_threads


def read(name: str) -> list[list[str]]:
    with open(Path(__file__).with_name(name), encoding="utf-8", newline="") as file:
        return list(csv.reader(file))[1:]


def show(title: str, model: Neighbors, records: list[Any], labels: list[str]) -> None:
    stored, queries, stored_labels, answers = train_test_split(
        records, labels, test_size=0.3, random_state=42, stratify=labels
    )
    predicted = model.fit(stored, stored_labels).predict(queries)
    right = sum(predicted == answers)
    print(f"\n{title}: {model.metric_}, k = {model.n_neighbors}, {len(stored):,} stored")
    print(f"Accuracy {right / len(queries):.3f} ({right:,} of {len(queries):,} held out)")
    distances, rows = model.kneighbors(queries[:3], n_neighbors=3)
    for i, query in enumerate(queries[:3]):
        print(f"  {query}: predicted {predicted[i]}, really {answers[i]}")
        for distance, row in zip(distances[i], rows[i], strict=True):
            print(f"    {distance:5.2f}  {stored[row]} ({stored_labels[row]})")


def main() -> None:
    print(f"knnkit: {simd.level} kernels, up to {count_threads(None)} threads")
    towns = read("towns.csv")
    model = Neighbors("levenshtein", n_neighbors=9)
    show("Town names", model, [name for name, _ in towns], [country for _, country in towns])

    flowers = read("iris.csv")
    sizes = [[float(size) for size in flower[:-1]] for flower in flowers]
    model = Neighbors("euclidean", n_neighbors=14, scale="standard")
    show("Iris", model, sizes, [flower[-1] for flower in flowers])


if __name__ == "__main__":
    main()
