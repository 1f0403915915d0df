"""Select from a table with text, dates, gaps and an identifier, as it is."""

import numpy as np
import pandas as pd

from fastfs import ReliefF

rng, n = np.random.default_rng(0), 2000
customers = pd.DataFrame(
    {
        "id": [f"C{i:05}" for i in rng.permutation(n)],
        "plan": rng.choice(["basic", "family", "business"], n),
        "region": rng.choice(["north", "south", "east", None], n),
        "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1500, n), "D"),
        "calls": rng.poisson(3, n),
        "bill": np.where(rng.random(n) < 0.1, np.nan, rng.gamma(4, 10, n)),
    }
)
left = (customers["plan"] == "basic") & (customers["calls"] > 3)

selector = ReliefF(2).fit(customers, left)
print(selector.summary())
print(selector.transform(customers).head(3))
