#include "host/io/onnx/storage.hpp"

#include <array>
#include <fstream>

#include "host/graph/shapes.hpp"
#include "host/io/dtype.hpp"
#include "host/io/file.hpp"
#include "host/io/onnx/wire.hpp"
#include "host/io/system_failure.hpp"
#include "host/io/text.hpp"

namespace dagmill::onnx {
namespace {

using io::Dtype;

constexpr std::size_t kPiece = 4096;

Dtype dtype_of(const StoredTensor& tensor) {
  constexpr std::array<std::pair<Type, Dtype>, 13> kDtypes = {{
      {Type::float32, Dtype::float32},
      {Type::float64, Dtype::float64},
      {Type::float16, Dtype::float16},
      {Type::bfloat16, Dtype::bfloat16},
      {Type::boolean, Dtype::boolean},
      {Type::int8, Dtype::int8},
      {Type::int16, Dtype::int16},
      {Type::int32, Dtype::int32},
      {Type::int64, Dtype::int64},
      {Type::uint8, Dtype::uint8},
      {Type::uint16, Dtype::uint16},
      {Type::uint32, Dtype::uint32},
      {Type::uint64, Dtype::uint64},
  }};
  for (const auto& [type, dtype] : kDtypes) {
    if (type == tensor.type) return dtype;
  }
  refuse("tensor '", tensor.name, "' has data type ", static_cast<int>(tensor.type),
         ", which cannot be read; export the model in float32");
}

double from_integer(const StoredTensor& tensor, std::int64_t bits, RoundedIntegers& rounded) {
  return tensor.type == Type::uint64 ? rounded.convert(static_cast<std::uint64_t>(bits))
                                     : rounded.convert(bits);
}

void scan_bytes(const StoredTensor& tensor, Dtype dtype, std::string_view bytes,
                RoundedIntegers& rounded, const Storage::Take& take) {
  const std::size_t width = io::size_of(dtype);
  if (bytes.size() % width != 0) refuse("tensor '", tensor.name, "' ends within a number");
  std::vector<double> piece;
  for (; !bytes.empty(); bytes.remove_prefix(piece.size() * width)) {
    piece.resize(std::min(kPiece, bytes.size() / width));
    if (dtype == Dtype::int64 || dtype == Dtype::uint64) {
      for (std::size_t i = 0; i < piece.size(); ++i) {
        piece[i] = from_integer(tensor, read_fixed64(&bytes[i * width]), rounded);
      }
    } else {
      io::decode(dtype, bytes.data(), std::span(piece));
    }
    take(piece);
  }
}

// The integer fields also hold the bits of 16-bit floats.
double from_varint(const StoredTensor& tensor, std::int64_t stored, RoundedIntegers& rounded) {
  if (tensor.type != Type::float16 && tensor.type != Type::bfloat16) {
    return from_integer(tensor, stored, rounded);
  }
  double number = 0;
  const auto bits = static_cast<std::uint16_t>(stored);
  io::decode(dtype_of(tensor), &bits, std::span(&number, 1), std::endian::native);
  return number;
}

void scan_fields(const StoredTensor& tensor, RoundedIntegers& rounded, const Storage::Take& take) {
  const auto take_one = [&](double number) { take({&number, 1}); };
  double strings = 0;
  if (tensor.type != Type::string) dtype_of(tensor);
  for_each_field(tensor.message, [&](std::uint32_t field, Reader& reader) {
    switch (field) {
      case bytes_field(9):  // raw_data
        scan_bytes(tensor, dtype_of(tensor), get_bytes(reader), rounded, take);
        return true;
      case bytes_field(4):  // float_data
        scan_bytes(tensor, Dtype::float32, get_bytes(reader), rounded, take);
        return true;
      case float_field(4):
        take_one(reader.get_float());
        return true;
      case bytes_field(10):  // double_data
        scan_bytes(tensor, Dtype::float64, get_bytes(reader), rounded, take);
        return true;
      case double_field(10):
        take_one(reader.get_double());
        return true;
      case bytes_field(5):  // int32_data, int64_data and uint64_data
      case bytes_field(7):
      case bytes_field(11):
        for (const std::int64_t stored : reader.get_packed_int64()) {
          take_one(from_varint(tensor, stored, rounded));
        }
        return true;
      case varint_field(5):
      case varint_field(7):
      case varint_field(11):
        take_one(from_varint(tensor, reader.get_int64(), rounded));
        return true;
      case bytes_field(6):  // string_data
        take_one(strings++);
        return false;
      default:
        return false;
    }
  });
}

std::uint64_t external_number(const StoredTensor& tensor, std::string_view key,
                              std::uint64_t absent) {
  const auto entry = tensor.external.find(key);
  if (entry == tensor.external.end()) return absent;
  const std::string_view text = entry->second;
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{} || end != text.end()) {
    refuse("the external ", key, " of tensor '", tensor.name, "' is ", io::excerpt(text),
           ", which is not a count of bytes");
  }
  return number;
}

}  // namespace

std::filesystem::path Storage::locate(const StoredTensor& tensor) const {
  namespace fs = std::filesystem;
  const auto entry = tensor.external.find("location");
  if (!folder_ || entry == tensor.external.end()) {
    refuse("tensor '", tensor.name, "' lies in another file, but nothing says where");
  }
  const auto refuse_outside = [&] {
    refuse("tensor '", tensor.name, "' lies in ", io::excerpt(entry->second),
           ", which is outside the model's folder; copy the data file next to the model");
  };
  const fs::path location = fs::path(entry->second).lexically_normal();
  const bool climbs = location.empty() || *location.begin() == "..";
  if (location.is_absolute() || climbs || entry->second.find('\0') != std::string::npos) {
    refuse_outside();
  }

  // Symbolic links must not lead outside either.
  std::error_code error;
  const fs::path path = fs::canonical(*folder_ / location, error);
  if (error) {
    io::system_failure((*folder_ / location).string(),
                       "open this file of weights, which must stay beside its model",
                       error.value());
  }
  if (!io::lies_within(path, *folder_)) refuse_outside();
  if (!fs::is_regular_file(path, error)) refuse(path.string(), " is not a regular file");
  if (found_) found_(path);
  return path;
}

void Storage::scan_external(const StoredTensor& tensor, const Take& take) {
  const std::filesystem::path path = locate(tensor);
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  if (!file) io::system_failure(path.string(), "open");
  const auto file_size = static_cast<std::uint64_t>(file.tellg());
  const Dtype dtype = dtype_of(tensor);
  std::uint64_t left = volume(tensor.shape) * io::size_of(dtype);
  const std::uint64_t offset = external_number(tensor, "offset", 0);
  if (const std::uint64_t length = external_number(tensor, "length", left); length != left) {
    refuse("tensor '", tensor.name, "' needs ", left, " bytes, but its length is ", length);
  }
  if (offset > file_size || left > file_size - offset) {
    refuse(path.string(), " is cut off, or belongs to another model: tensor '", tensor.name,
           "' needs ", left, " bytes from ", offset, " on, and the file has ", file_size);
  }

  file.seekg(static_cast<std::streamoff>(offset));
  for (std::string bytes; left > 0; left -= bytes.size()) {
    bytes.resize(std::min<std::uint64_t>(left, 64 * kPiece));
    if (!file.read(bytes.data(), std::ssize(bytes))) io::system_failure(path.string(), "read");
    scan_bytes(tensor, dtype, bytes, rounded_, take);
  }
}

void Storage::scan(const StoredTensor& tensor, const Take& take) {
  if (tensor.is_external) return scan_external(tensor, take);
  const std::int64_t expected = volume(tensor.shape);
  std::int64_t count = 0;
  scan_fields(tensor, rounded_, [&](std::span<const double> piece) {
    count += std::ssize(piece);
    if (count <= expected) take(piece);
  });
  if (count != expected) {
    refuse("tensor '", tensor.name, "' of shape ", to_string(tensor.shape), " holds ", count,
           " numbers");
  }
}

std::vector<double> Storage::read(const StoredTensor& tensor) {
  std::vector<double> numbers;
  numbers.reserve(std::min<std::size_t>(volume(tensor.shape), tensor.message.size()));
  scan(tensor, [&](std::span<const double> piece) {
    numbers.insert(numbers.end(), piece.begin(), piece.end());
  });
  return numbers;
}

// The indices are either flat, or a row of coordinates for each value.
std::vector<std::int64_t> Storage::positions(const StoredTensor& tensor) {
  const std::int64_t count = volume(tensor.shape);
  const Shape bounds =
      tensor.indices->shape.size() == 2 ? tensor.dense_shape : Shape{volume(tensor.dense_shape)};
  const std::vector<double> indices = read(*tensor.indices);
  if (bounds.empty() || std::ssize(indices) != count * std::ssize(bounds)) {
    refuse("sparse tensor '", tensor.name, "' has ", count, " values but indices of shape ",
           to_string(tensor.indices->shape));
  }
  std::vector<std::int64_t> result(count);
  for (std::size_t i = 0; i < indices.size(); ++i) {
    const std::int64_t bound = bounds[i % bounds.size()];
    if (!(indices[i] >= 0 && indices[i] < static_cast<double>(bound))) {
      refuse("sparse tensor '", tensor.name, "' has an index outside its shape");
    }
    std::int64_t& position = result[i / bounds.size()];
    position = position * bound + static_cast<std::int64_t>(indices[i]);
  }
  return result;
}

}  // namespace dagmill::onnx
