#pragma once

// Reads and rewrites the Refs of a tensor node's operand, at the cost of what it stores.

#include <algorithm>
#include <utility>
#include <vector>

#include "dagmill/tensor.hpp"

namespace dagmill {

/// The lowest and the highest Ref of a strided tensor that has elements.
inline std::pair<Ref, Ref> ends_of(const Tensor& tensor) {
  std::int64_t below = 0;
  std::int64_t above = 0;
  for (std::size_t axis = 0; axis < tensor.shape().size(); ++axis) {
    const std::int64_t stride = tensor.strides()[axis];
    (stride < 0 ? below : above) += (tensor.shape()[axis] - 1) * stride;
  }
  return {tensor.at(0) + below, tensor.at(0) + above};
}

/// The entries of a sparse tensor, or else the elements of `without_broadcast()`.
inline std::vector<Ref> stored_refs(const Tensor& tensor) {
  if (!tensor.is_sparse()) return tensor.without_broadcast().refs();
  std::vector<Ref> refs;
  for (const Tensor::Entry& entry : tensor.entries()) refs.push_back(entry.ref);
  return refs;
}

/// Where the entries of a sparse tensor are.
inline Shape entry_positions(const Tensor& tensor) {
  Shape positions;
  for (const Tensor::Entry& entry : tensor.entries()) positions.push_back(entry.position);
  return positions;
}

/// With `replace(ref)` for each of its Refs. The result is not strided.
template <typename Replace>
Tensor with_refs_replaced(const Tensor& tensor, Replace replace) {
  std::vector<Ref> refs = stored_refs(tensor);
  std::ranges::transform(refs, refs.begin(), replace);
  if (tensor.is_sparse()) {
    const Tensor values({tensor.entry_count()}, std::move(refs), tensor.dependence());
    return Tensor::sparse(tensor.shape(), entry_positions(tensor), values);
  }
  return Tensor(tensor.without_broadcast().shape(), std::move(refs), tensor.dependence())
      .broadcast_to(tensor.shape());
}

}  // namespace dagmill
