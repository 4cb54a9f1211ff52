"""Images in memory, whichever library they come from."""

# Pickles and programs name these by this path.
from pba.images.conversion import to_pil as to_pil
from pba.images.conversion import to_tensor as to_tensor
from pba.images.padding import Batch as Batch
