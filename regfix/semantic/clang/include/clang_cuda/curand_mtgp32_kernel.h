// Empty on purpose: clang includes this header, and not every CUDA toolkit has it.
