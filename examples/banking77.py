"""A model's life: it gains intents, is corrected, forgets and merges, and still equals one fit.

    gram-mlx embed banking77/train.csv --test banking77/test.csv --out banking77.npz
    python examples/banking77.py banking77.npz

Banking77 is by Casanueva et al. (2020), PolyAI, under CC BY 4.0.
"""

import argparse

import numpy as np

from gram_mlx import GramClassifier, compare

parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
parser.add_argument("features", help="an .npz with x_train, y_train, x_test, y_test and classes")
parser.add_argument("--components", type=int, default=10_000, metavar="R")
args = parser.parse_args()

with np.load(args.features) as data:
    intents = data["classes"]
    X, y = data["x_train"], intents[data["y_train"]]
    X_test, y_test = data["x_test"], intents[data["y_test"]]
held = np.zeros(len(y), bool)  # The rows that the model should hold, for the check at the end.


def report(step: str) -> None:
    taught = np.isin(y_test, model.classes_)
    accuracy = model.score(X_test[taught], y_test[taught])
    print(f"{step}: {len(model.classes_)} intents, {held.sum():,} rows, accuracy {accuracy:.1%}")


held[np.isin(y, intents[:60])] = True
model = GramClassifier(args.components).fit(X[held], y[held])
report("Started")

before = model.predict(X_test)
for intent in intents[60:]:
    five = np.flatnonzero(y == intent)[:5]
    model.partial_fit(X[five], y[five])
    held[five] = True
report("Added 17 intents with five examples each")
print(compare(before, model, X_test, y_test))

old, new = "card_delivery_estimate", "card_arrival"
model.relabel({old: new})
y[y == old], y_test[y_test == old] = new, new
report(f"Joined {old} with {new}")

withdrawn = np.random.default_rng(0).choice(np.flatnonzero(held), 25, replace=False)
model.forget(X[withdrawn], y[withdrawn])
elsewhere = ~held  # The rest of the new intents' rows.
held[withdrawn] = False
report("Forgot 25 rows")

model.merge(GramClassifier(args.components).fit(X[elsewhere], y[elsewhere]))
held |= elsewhere
report("Merged a second model")

digest, joint = model.digest(), GramClassifier(args.components).fit(X[held], y[held]).digest()
print(f"This model: {digest}\nOne fit:    {joint}")
raise SystemExit(0 if digest == joint else "The digests differ.")
