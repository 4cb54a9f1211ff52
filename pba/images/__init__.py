"""Images in memory, whichever library they come from."""

# Pipelines and batches that releases 1 and 2 pickled name these by this path.
from pba.images.conversion import to_pil as to_pil
from pba.images.conversion import to_tensor as to_tensor
from pba.images.padding import Batch as Batch
