#pragma once

#include <protozero/pbf_reader.hpp>

#include <cstdint>
#include <string_view>

/// Reading protocol buffers. A field is matched by its number and its wire type together, so one of
/// the wrong type is skipped like any unknown field.
namespace dagmill::onnx {

using Reader = protozero::pbf_reader;

constexpr std::uint32_t varint_field(std::uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::varint);
}
constexpr std::uint32_t float_field(std::uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::fixed32);
}
constexpr std::uint32_t double_field(std::uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::fixed64);
}
/// A string, a message or a packed list.
constexpr std::uint32_t bytes_field(std::uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::length_delimited);
}

inline std::string_view get_bytes(Reader& reader) {
  const protozero::data_view view = reader.get_view();
  return {view.data(), view.size()};
}

/// Eight bytes, the lowest first.
inline std::int64_t read_fixed64(const char* bytes) {
  std::uint64_t bits = 0;
  for (int i = 8; i-- > 0;) bits = bits << 8 | static_cast<unsigned char>(bytes[i]);
  return static_cast<std::int64_t>(bits);
}

/// Calls `take(field, reader)` for each field, and skips those for which it returns false.
template <typename Take>
void for_each_field(std::string_view message, Take take) {
  for (Reader reader(message.data(), message.size()); reader.next();) {
    if (!take(reader.tag_and_type(), reader)) reader.skip();
  }
}

}  // namespace dagmill::onnx
