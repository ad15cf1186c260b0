// CUDA's maths library as functions that generated code can call. The build keeps this file's PTX.

#include <cmath>

#include "kernels/maths.hpp"

extern "C" {
#define DAGMILL_DEFINE(name)                                    \
  __device__ float name##_f32(float x) { return std::name(x); } \
  __device__ double name##_f64(double x) { return std::name(x); }
DAGMILL_MATHS_FUNCTIONS(DAGMILL_DEFINE)
#undef DAGMILL_DEFINE

__device__ float pow_f32(float x, float y) { return std::pow(x, y); }
__device__ double pow_f64(double x, double y) { return std::pow(x, y); }
}
