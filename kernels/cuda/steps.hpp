#pragma once

// The plain data-parallel steps around the kernels. Every pointer is to device memory; each step is
// queued on `stream`. `active` has a flag for each member, or is null for all.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/kernels.hpp"

namespace dagmill::cuda {

/// Copies the active members, converting their type.
template <typename From, typename To>
cudaError_t convert(StackView<const From> from, StackView<To> to, const std::uint8_t* active,
                    cudaStream_t stream);

/// Looks up the first `values.columns` Refs of the binding, for each checkpoint.
template <typename T>
cudaError_t look_up(Binding<T> binding, MatrixView<T> values, cudaStream_t stream);

/// How many doubles `add_losses` needs for each member.
std::size_t loss_scratch_size(std::size_t rows);

/// Leaves in `scratch[member]` the sum of that member's losses, added in a fixed order. `labels`
/// is as for `row_loss`.
template <typename T>
cudaError_t add_losses(Loss loss, StackView<const T> outputs, StackView<const T> targets,
                       const double* labels, const std::uint8_t* active, double* scratch,
                       cudaStream_t stream);

}  // namespace dagmill::cuda
