#include "kernels/cuda/stages.cuh"

template struct dagmill::cuda::StageKernels<float>;
template struct dagmill::cuda::StageKernels<double>;
