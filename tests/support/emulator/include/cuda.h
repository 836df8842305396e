// Empty: gpu.h is included before every program.
