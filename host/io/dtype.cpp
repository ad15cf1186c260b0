#include "host/io/dtype.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace dagmill::io {
namespace {

struct Boolean {
  std::uint8_t byte;
  explicit operator float() const { return byte != 0 ? 1.0F : 0.0F; }
};

struct Bfloat16 {
  std::uint16_t bits;
  explicit operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }
};

struct Float16 {
  std::uint16_t bits;
  explicit operator float() const {
    const std::uint32_t magnitude = bits & 0x7FFFU;
    float size = static_cast<float>(magnitude) * 0x1p-24F;  // Right for subnormals.
    if (magnitude >= 0x0400) {
      // The exponent's bias grows from 15 to 127; for infinity and NaN it stays all ones.
      const std::uint32_t rebias = magnitude >= 0x7C00 ? 255 - 31 : 127 - 15;
      size = std::bit_cast<float>((magnitude << 13) + (rebias << 23));
    }
    return (bits & 0x8000U) != 0 ? -size : size;
  }
};

// Calls `function` with a value of the type that `dtype` names.
template <typename Function>
auto visit(Dtype dtype, Function function) {
  // clang-format off
  switch (dtype) {
    case Dtype::boolean:     return function(Boolean{});
    case Dtype::int8:        return function(std::int8_t{});
    case Dtype::int16:       return function(std::int16_t{});
    case Dtype::int32:       return function(std::int32_t{});
    case Dtype::int64:       return function(std::int64_t{});
    case Dtype::uint8:       return function(std::uint8_t{});
    case Dtype::uint16:      return function(std::uint16_t{});
    case Dtype::uint32:      return function(std::uint32_t{});
    case Dtype::uint64:      return function(std::uint64_t{});
    case Dtype::float16:     return function(Float16{});
    case Dtype::bfloat16:    return function(Bfloat16{});
    case Dtype::float32:     return function(0.0F);
    case Dtype::float64:     return function(0.0);
    case Dtype::long_double: break;
  }
  // clang-format on
  return function(0.0L);
}

template <typename Stored, bool kSwap, typename T>
void convert(const char* bytes, std::span<T> values) {
  for (T& value : values) {
    std::array<char, sizeof(Stored)> raw;
    std::memcpy(raw.data(), bytes, raw.size());
    bytes += raw.size();
    if constexpr (kSwap) std::ranges::reverse(raw);
    const auto stored = std::bit_cast<Stored>(raw);
    if constexpr (std::is_class_v<Stored>) {
      value = static_cast<float>(stored);
    } else {
      value = static_cast<T>(stored);
    }
  }
}

template <typename T>
void decode_as(Dtype dtype, const void* bytes, std::span<T> values, std::endian order) {
  visit(dtype, [&]<typename Stored>(Stored) {
    if (order == std::endian::native) {
      convert<Stored, false>(static_cast<const char*>(bytes), values);
    } else {
      convert<Stored, true>(static_cast<const char*>(bytes), values);
    }
  });
}

}  // namespace

std::size_t size_of(Dtype dtype) {
  return visit(dtype, [](auto stored) { return sizeof(stored); });
}

void decode(Dtype dtype, const void* bytes, std::span<double> values, std::endian order) {
  decode_as(dtype, bytes, values, order);
}

void decode(Dtype dtype, const void* bytes, std::span<float> values, std::endian order) {
  decode_as(dtype, bytes, values, order);
}

}  // namespace dagmill::io
