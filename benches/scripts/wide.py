"""A flat script on a frame of 2,000 columns."""

import numpy as np
import pandas as pd

genes = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 2000))).add_prefix("gene")
genes = genes.mask(genes > 3)
genes = genes.fillna(genes.median())
scaled = (genes - genes.mean()) / genes.std()
varied = genes.var().nlargest(300).index
related = scaled[varied].corr()
ranks = scaled.rank()
print(related.abs().mean().mean(), ranks.iloc[0].sum())
