"""The environment variables by which a parent steers the protocol's process."""

# Otherwise torch compiles kernels for some CUDA products, and transformers fetches others.
NO_NEW_KERNELS = {"TORCH_DISABLE_NATIVE_JIT": "1", "USE_HUB_KERNELS": "NO"}
# Where this variable is set, no step is replayed as a CUDA graph. Its value is the reason.
NO_GRAPHS = "CONSORTIUM_NO_GRAPHS"
