"""The environment variables by which a parent steers the protocol's process."""

# Otherwise torch compiles kernels for some CUDA products, and transformers fetches others.
NO_NEW_KERNELS = {"TORCH_DISABLE_NATIVE_JIT": "1", "USE_HUB_KERNELS": "NO"}
# Where this variable is set, no step is replayed as a CUDA graph. Its value is the reason.
NO_GRAPHS = "CONSORTIUM_NO_GRAPHS"
# For a rank: its number (by the name that transformers reads), how many there are, the file through
# which they meet, and for how many seconds it waits for another's share of a sum.
RANK, RANKS = "LOCAL_RANK", "CONSORTIUM_RANKS"
MEETING_FILE, PATIENCE = "CONSORTIUM_MEETING_FILE", "CONSORTIUM_PATIENCE"
