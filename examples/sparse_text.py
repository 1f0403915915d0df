"""Pick the telling words from sparse counts."""

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from fastfs import MRMR, LassoSelector

rng = np.random.default_rng(0)
topics = {"cooking": ["oven", "butter"], "sailing": ["mast", "harbour"]}
labels = rng.choice(list(topics), 3000)
texts = [
    " ".join(
        [f"word{i}" for i in rng.zipf(1.2, 40)] + [w for w in topics[label] if rng.random() < 0.4]
    )
    for label in labels
]

counter = CountVectorizer()
counts = counter.fit_transform(texts)
for selector in (MRMR(4), LassoSelector(4)):
    words = selector.fit(counts, labels).get_feature_names_out(counter.get_feature_names_out())
    print(f"{type(selector).__name__}, of {counts.shape[1]:,} words: {', '.join(words)}")
