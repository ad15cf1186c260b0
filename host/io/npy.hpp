#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dagmill/architecture.hpp"
#include "host/io/dtype.hpp"
#include "host/io/file.hpp"

namespace dagmill::io {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// Reads one NumPy array of any real dtype, byte order and memory order (versions 1.0 to 3.0), and
/// gives its values in C order. Throws InputError.
class NpyReader {
 public:
  /// Reads the header. Where the file's size is known, a cut-off file is refused at once. Only an
  /// array in Fortran order is held in memory.
  explicit NpyReader(InputFile file);

  [[nodiscard]] const std::string& name() const { return file_.name(); }
  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] Dtype dtype() const { return dtype_; }
  /// The values not yet read. For gzip and pipes this is only the header's claim.
  [[nodiscard]] std::uint64_t remaining() const { return remaining_; }

  /// Fills `values`, which are at most `remaining()`. T is float or double.
  template <typename T>
  void read(std::span<T> values);
  /// All remaining values. Allocates only for those that the file really holds.
  template <typename T>
  std::vector<T> read_rest();
  /// Makes sure that the remaining values are there, which for gzip and pipes means holding them.
  void check_remaining();

 private:
  void hold_in_memory();
  void check_size() const;
  void check_end();
  void read_bytes(std::span<char> bytes);
  void gather(std::span<char> bytes);

  InputFile file_;
  Shape shape_;
  Dtype dtype_ = Dtype::float64;
  std::endian order_ = std::endian::little;
  std::uint64_t remaining_ = 0;
  bool in_memory_ = false;
  /// For Fortran order: the index of the next value along each axis. Otherwise empty.
  Shape position_;
};

/// The bytes before the values of a C-order array of native float32 or float64. Its length does
/// not depend on the extents, so that it can be rewritten once they are known.
std::string npy_header(Precision precision, std::span<const std::int64_t> shape);

}  // namespace dagmill::io
