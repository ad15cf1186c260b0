#pragma once

#include "host/runtime/backend.hpp"
#include "host/runtime/cuda/resident.hpp"

namespace dagmill::cuda {

/// Runs a call of any size in bounded memory, a piece at a time: some jobs, and some of their rows.
///
/// Arrays on the device are used where they lie, on the caller's stream, and are copied only to
/// convert their type. Arrays on the host go through several pinned buffers in turn, so that
/// packing, copies and kernels overlap. When memory is short, the pieces get smaller.
template <typename T, typename Row>
void run_in_pieces(Gpu& gpu, const Resident<T>& resident, const Work<Row>& work,
                   std::size_t output_count, int threads);

}  // namespace dagmill::cuda
