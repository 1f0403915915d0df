"""Find two markers that tell nothing alone, among 3,000."""

import numpy as np

from fastfs import PairSelector

rng = np.random.default_rng(0)
genotypes = rng.binomial(2, 0.5, (1500, 3000)).astype(np.int8)
sick = rng.random(1500) < np.where((genotypes[:, 70] + genotypes[:, 2100]) % 2, 0.65, 0.35)

scan = PairSelector(2).fit(genotypes, sick)
for pair, pvalue in zip(scan.pairs_[:3], scan.pvalues_, strict=False):
    print(f"markers {pair}: corrected p = {pvalue:.2g}")
