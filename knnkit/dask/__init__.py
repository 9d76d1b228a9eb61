"""Keep the stored rows in shards on Dask's workers. docs/scaling-out.md says how and at what cost.

`fitting` makes the shards, `cluster` searches them, and `shard` is what runs beside the rows.
"""

from knnkit.extras import require

require("dask", "dask", "knnkit.dask")

from knnkit.dask.estimator import ShardedNeighbors  # noqa: E402

__all__ = ["ShardedNeighbors"]
