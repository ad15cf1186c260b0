#include "kernels/cuda/kernels.cuh"

template struct dagmill::cuda::Kernels<float>;
