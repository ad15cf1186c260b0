#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dagmill/architecture.hpp"
#include "host/io/dtype.hpp"

// The safetensors container: the length of a JSON header in 8 bytes, the header, and then the
// tensors' bytes, little-endian, in C order and without gaps.

namespace dagmill::io {

static_assert(std::endian::native == std::endian::little, "arrays are copied as they are stored");

/// The key of the header that is not a tensor.
inline constexpr std::string_view kMetadataKey = "__metadata__";

struct StoredTensor {
  std::string name;
  Dtype dtype = Dtype::uint8;
  Shape shape;
  std::string_view bytes;  ///< Owned by someone else, and not aligned.
};

struct Safetensors {
  Metadata metadata;
  std::vector<StoredTensor> tensors;  ///< In the order of their bytes.
};

/// Whether a file's first nine bytes are those of safetensors. No text file's are.
bool looks_like_safetensors(std::string_view start);
/// The tensors point into `bytes`.
Safetensors read_safetensors(std::string_view bytes);
/// Tensors are aligned in the file if the widest dtypes come first.
std::string write_safetensors(const Safetensors& content);

template <typename T>
std::string_view bytes_of(std::span<const T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

}  // namespace dagmill::io
