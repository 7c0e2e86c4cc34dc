"""How a parent steers the protocol's processes, and hears why they have ended."""

# Otherwise torch compiles kernels for some CUDA products, and transformers fetches others.
NO_NEW_KERNELS = {"TORCH_DISABLE_NATIVE_JIT": "1", "USE_HUB_KERNELS": "NO"}
# Where this variable is set, no step is replayed as a CUDA graph. Its value is the reason.
NO_GRAPHS = "CONSORTIUM_NO_GRAPHS"
# Where an operator sets this one, a group of devices holds every model layer by layer.
NO_SPLIT = "CONSORTIUM_NO_SPLIT"
# Why a process has a whole group to itself, for that reason or any other.
UNSPLIT = "CONSORTIUM_UNSPLIT"
# How many times the ranks have run out of memory on this run, and been started again to use less.
SHORTAGES = "CONSORTIUM_SHORTAGES"
MOST_SHORTAGES = 2
# For a rank: its number (by the name that transformers reads), how many there are, the file through
# which they meet, and for how many seconds it waits for another.
RANK, RANKS = "LOCAL_RANK", "CONSORTIUM_RANKS"
MEETING_FILE, PATIENCE = "CONSORTIUM_MEETING_FILE", "CONSORTIUM_PATIENCE"
# Only the first rank writes files, so these exit statuses are all that another can say.
OUT_OF_MEMORY, CANNOT_SPLIT = 71, 72
