#include "host/io/npy.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <utility>

#include "host/graph/message.hpp"
#include "host/io/text.hpp"

namespace dagmill::io {
namespace {

constexpr std::size_t kHeaderBytes = 1 << 16;
constexpr std::size_t kAxes = 64;  // NumPy's own limit.

struct Header {
  std::string descr;
  bool fortran_order = false;
  Shape shape;
};

// Parses the Python literal {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }.
class HeaderParser {
 public:
  HeaderParser(std::string_view text, const std::string& name) : text_(text), name_(name) {}

  Header parse() {
    std::optional<std::string_view> descr;
    std::optional<bool> fortran_order;
    std::optional<Shape> shape;
    expect("{");
    while (!accept("}")) {
      const std::string_view key = string();
      expect(":");
      if (key == "descr") {
        if (accept("[")) refuse(name_, ": a structured array has no rows. Save a plain array.");
        descr = string();
      } else if (key == "fortran_order") {
        fortran_order = accept("True");
        if (!*fortran_order) expect("False");
      } else if (key == "shape") {
        shape = tuple();
      } else {
        fail();
      }
      accept(",");
    }
    if (!descr || !fortran_order || !shape) fail();
    return {std::string(*descr), *fortran_order, *shape};
  }

 private:
  [[noreturn]] void fail() const {
    refuse(name_, ": the .npy header is malformed at ", excerpt(text_), ".");
  }
  bool accept(std::string_view token) {
    text_.remove_prefix(std::min(text_.find_first_not_of(" \t\r\n"), text_.size()));
    if (!text_.starts_with(token)) return false;
    text_.remove_prefix(token.size());
    return true;
  }
  void expect(std::string_view token) {
    if (!accept(token)) fail();
  }
  std::string_view string() {
    const bool single = accept("'");
    if (!single) expect("\"");
    const std::size_t end = text_.find(single ? '\'' : '"');
    if (end == std::string_view::npos) fail();
    const std::string_view content = text_.substr(0, end);
    text_.remove_prefix(end + 1);
    return content;
  }
  Shape tuple() {
    Shape shape;
    expect("(");
    while (!accept(")")) {
      std::int64_t extent = 0;
      const auto [end, error] = std::from_chars(text_.data(), text_.data() + text_.size(), extent);
      if (error != std::errc{} || extent < 0 || shape.size() == kAxes) fail();
      text_.remove_prefix(end - text_.data());
      shape.push_back(extent);
      accept("L");  // Python 2 wrote long integers so.
      accept(",");
    }
    return shape;
  }

  std::string_view text_;
  const std::string& name_;
};

Header read_header(InputFile& file) {
  if (file.peek(4) == "PK\x03\x04") {
    refuse(file.name(), ": this is an .npz archive. Save one array with numpy.save.");
  }
  const auto take = [&](std::size_t count) {
    std::string bytes(count, '\0');
    if (file.read(bytes) != count) refuse(file.name(), ": the file is cut off in its header.");
    return bytes;
  };
  if (file.peek(kNpyMagic.size()) != kNpyMagic) {
    refuse(file.name(), ": this is not an .npy file; it lacks NumPy's signature.");
  }
  const int version = static_cast<unsigned char>(take(kNpyMagic.size() + 2)[kNpyMagic.size()]);
  if (version < 1 || version > 3) {
    refuse(file.name(), ": .npy version ", version, " is unknown; 1 to 3 can be read.");
  }
  double length = 0;
  const Dtype length_type = version == 1 ? Dtype::uint16 : Dtype::uint32;
  decode(length_type, take(size_of(length_type)).data(), std::span(&length, 1));
  if (length > kHeaderBytes) refuse(file.name(), ": the .npy header is too long for an array.");
  return HeaderParser(take(static_cast<std::size_t>(length)), file.name()).parse();
}

std::optional<Dtype> find_dtype(std::string_view descr) {
  using enum Dtype;
  static constexpr std::pair<char, Dtype> kKinds[] = {
      {'b', boolean}, {'i', int8},    {'i', int16},      {'i', int32},  {'i', int64},
      {'u', uint8},   {'u', uint16},  {'u', uint32},     {'u', uint64}, {'f', float16},
      {'f', float32}, {'f', float64}, {'f', long_double}};
  descr.remove_prefix(std::min(descr.find_first_not_of("<>|="), descr.size()));
  for (const auto& [kind, dtype] : kKinds) {
    if (descr == kind + std::to_string(size_of(dtype))) return dtype;
  }
  return std::nullopt;
}

}  // namespace

NpyReader::NpyReader(InputFile file) : file_(std::move(file)) {
  const Header header = read_header(file_);
  const std::optional<Dtype> dtype = find_dtype(header.descr);
  if (!dtype) {
    refuse(name(), ": dtype ", excerpt(header.descr),
           " is not a real number. Convert the array with astype(\"float32\").");
  }
  dtype_ = *dtype;
  order_ = header.descr[0] == '>'   ? std::endian::big
           : header.descr[0] == '<' ? std::endian::little
                                    : std::endian::native;
  shape_ = header.shape;

  auto bytes = static_cast<std::int64_t>(size_of(dtype_));
  for (const std::int64_t extent : shape_) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) {
      refuse(name(), ": no file can hold an array of shape ", to_string(shape_), ".");
    }
  }
  remaining_ = bytes / size_of(dtype_);
  check_size();
  if (remaining_ == 0) check_end();

  const auto long_axes = std::ranges::count_if(shape_, [](auto extent) { return extent > 1; });
  if (header.fortran_order && long_axes > 1) {
    hold_in_memory();
    position_.assign(shape_.size(), 0);
  }
}

void NpyReader::check_remaining() {
  if (!file_.remaining()) hold_in_memory();
}

void NpyReader::hold_in_memory() {
  if (std::exchange(in_memory_, true)) return;
  file_ = InputFile(name(), file_.read_rest());
  check_size();
}

void NpyReader::check_size() const {
  const std::uint64_t needed = remaining_ * size_of(dtype_);
  const std::uint64_t held = file_.remaining().value_or(needed);
  if (held == needed) return;
  refuse(name(), held < needed ? ": the file is cut off" : ": the file holds more than one array",
         ": shape ", to_string(shape_), " takes ", needed, " bytes, and there are ", held, ".");
}

// Also makes gzip check its checksum.
void NpyReader::check_end() {
  if (position_.empty() && !file_.peek(1).empty()) {
    refuse(name(), ": the file holds more than one array: it goes on after shape ",
           to_string(shape_), ".");
  }
}

void NpyReader::read_bytes(std::span<char> bytes) {
  if (!position_.empty()) {
    gather(bytes);
  } else if (file_.read(bytes) != bytes.size()) {
    refuse(name(), ": the file is cut off before the end of shape ", to_string(shape_), ".");
  }
}

// Counts through the indices in C order, and fetches each value from its place in Fortran order.
void NpyReader::gather(std::span<char> bytes) {
  const char* stored = file_.peek(std::string_view::npos).data();
  const auto size = static_cast<std::int64_t>(size_of(dtype_));
  std::array<std::int64_t, kAxes> strides{};
  for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
    strides[axis] = axis == 0 ? size : strides[axis - 1] * shape_[axis - 1];
    stored += position_[axis] * strides[axis];
  }
  for (std::size_t done = 0; done < bytes.size(); done += size) {
    std::memcpy(&bytes[done], stored, size);
    for (std::size_t axis = shape_.size(); axis-- > 0;) {
      if (++position_[axis] < shape_[axis]) {
        stored += strides[axis];
        break;
      }
      stored -= (shape_[axis] - 1) * strides[axis];
      position_[axis] = 0;
    }
  }
}

template <typename T>
void NpyReader::read(std::span<T> values) {
  constexpr Dtype kWanted = std::is_same_v<T, float> ? Dtype::float32 : Dtype::float64;
  if (dtype_ == kWanted && order_ == std::endian::native) {
    read_bytes({reinterpret_cast<char*>(values.data()), values.size_bytes()});
  } else {
    const std::size_t size = size_of(dtype_);
    const std::size_t step = std::min<std::size_t>(values.size(), (1U << 18) / size);
    std::string bytes(step * size, '\0');
    for (std::size_t done = 0; done < values.size(); done += step) {
      const std::span<T> part = values.subspan(done, std::min(step, values.size() - done));
      read_bytes({bytes.data(), part.size() * size});
      decode(dtype_, bytes.data(), part, order_);
    }
  }
  remaining_ -= values.size();
  if (remaining_ == 0) check_end();
}

template <typename T>
std::vector<T> NpyReader::read_rest() {
  check_remaining();
  std::vector<T> values(remaining_);
  read(std::span(values));
  return values;
}

template void NpyReader::read(std::span<float>);
template void NpyReader::read(std::span<double>);
template std::vector<float> NpyReader::read_rest();
template std::vector<double> NpyReader::read_rest();

std::string npy_header(Precision precision, std::span<const std::int64_t> shape) {
  std::string text = concat("{'descr': '", std::endian::native == std::endian::little ? '<' : '>',
                            precision == Precision::float32 ? "f4" : "f8",
                            "', 'fortran_order': False, 'shape': (");
  // The values start at a multiple of 64 bytes, with room for 19 digits in every extent.
  constexpr std::size_t kPrefix = kNpyMagic.size() + 4;
  const std::size_t length =
      (kPrefix + text.size() + shape.size() * 21 + 5 + 63) / 64 * 64 - kPrefix;
  for (const std::int64_t extent : shape) text += concat(extent, ", ");
  text += "), }";
  text.resize(length, ' ');
  text.back() = '\n';
  return concat(kNpyMagic, '\1', '\0', static_cast<char>(length & 0xFF),
                static_cast<char>(length >> 8), text);
}

}  // namespace dagmill::io
