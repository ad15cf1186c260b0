#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

namespace dagmill::io {

/// How one number is stored.
enum class Dtype : std::uint8_t {
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  long_double,  ///< This machine's, as NumPy's `longdouble` is.
};

/// The bytes of one number.
std::size_t size_of(Dtype dtype);

/// Fills `values` from as many stored numbers at `bytes`, which need no alignment.
void decode(Dtype dtype, const void* bytes, std::span<double> values,
            std::endian order = std::endian::little);
void decode(Dtype dtype, const void* bytes, std::span<float> values,
            std::endian order = std::endian::little);

}  // namespace dagmill::io
