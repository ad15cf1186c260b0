#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "dagmill/tensor_node.hpp"
#include "host/io/models/json_reader.hpp"
#include "host/io/models/json_writer.hpp"

// How both architecture formats spell a tensor node, apart from its function and its Refs.

namespace dagmill::io {

/// The members that say what a tensor node does.
class TensorText {
 public:
  static constexpr auto kKeys =
      std::to_array<std::string_view>({"op", "shape", "kernel", "stride", "padding", "end_padding",
                                       "dilation", "ceil_mode", "pooling"});

  /// Writes those that differ from their defaults, with commas between them.
  static void write(JsonWriter& json, const TensorNode& node);
  /// `key` is one of `kKeys`.
  void read(JsonReader& json, std::string_view key);
  /// Throws InputError if a member is missing, or does not belong to the operation.
  [[nodiscard]] TensorNode parse() const;

 private:
  TensorNode node_;
  std::vector<std::string_view> keys_;
};

/// How an operand's Refs are stored.
enum class OperandForm : std::uint8_t {
  strided,  ///< Only the first. A constant then stands for every element.
  list,     ///< Each of `stored_refs`.
  sparse,   ///< Likewise, with their positions.
};

OperandForm form_of(const Tensor& operand);

/// The members that arrange an operand's Refs. What does not fit throws InputError.
class OperandText {
 public:
  static constexpr auto kKeys = std::to_array<std::string_view>({"shape", "strides", "broadcast"});

  static void write(JsonWriter& json, const Tensor& operand, OperandForm form);
  /// `key` is one of `kKeys`.
  void read(JsonReader& json, std::string_view key);

  [[nodiscard]] const Shape& shape() const;
  /// Its elements must lie among the `count` Refs from `lowest` on.
  [[nodiscard]] Tensor strided(Ref first, Ref lowest, std::size_t count) const;
  [[nodiscard]] Tensor list(std::vector<Ref> refs) const;
  [[nodiscard]] Tensor sparse(const Shape& positions, std::vector<Ref> refs) const;

 private:
  std::optional<Shape> shape_;
  std::optional<Shape> strides_;
  std::optional<Shape> broadcast_;
};

inline std::vector<std::string_view> joined_keys(std::span<const std::string_view> keys,
                                                 std::vector<std::string_view> more) {
  for (const std::string_view key : keys) more.push_back(key);
  return more;
}

/// A list of whole numbers of any sign.
Shape read_integers(JsonReader& json);

}  // namespace dagmill::io
