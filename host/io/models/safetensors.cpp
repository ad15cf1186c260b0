#include "host/io/models/safetensors.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <unordered_set>
#include <utility>

#include "dagmill/limits.hpp"
#include "host/io/models/json_parts.hpp"

namespace dagmill::io {
namespace {

constexpr std::size_t kLengthBytes = sizeof(std::uint64_t);

using DtypeName = std::pair<std::string_view, Dtype>;
constexpr auto kDtypes = std::to_array<DtypeName>({
    {"F64", Dtype::float64},
    {"F32", Dtype::float32},
    {"F16", Dtype::float16},
    {"BF16", Dtype::bfloat16},
    {"I64", Dtype::int64},
    {"I32", Dtype::int32},
    {"I16", Dtype::int16},
    {"I8", Dtype::int8},
    {"U64", Dtype::uint64},
    {"U32", Dtype::uint32},
    {"U16", Dtype::uint16},
    {"U8", Dtype::uint8},
    {"BOOL", Dtype::boolean},
});

struct HeaderEntry {
  StoredTensor tensor;
  std::pair<std::uint64_t, std::uint64_t> offsets;
};

Dtype read_dtype(JsonReader& json, std::string_view tensor) {
  const std::string name = json.string();
  const auto* const found = std::ranges::find(kDtypes, name, &DtypeName::first);
  if (found == kDtypes.end()) {
    refuse("tensor '", tensor, "' has the dtype ", name, ", which dagmill does not read. ",
           "Save it as F16, BF16, F32 or F64");
  }
  return found->second;
}

HeaderEntry read_entry(JsonReader& json, const std::string& name) {
  std::optional<Dtype> dtype;
  std::optional<Shape> shape;
  std::vector<std::uint64_t> offsets;
  json.object([&](std::string_view key) {
    if (key == "dtype") {
      dtype = read_dtype(json, name);
    } else if (key == "shape") {
      shape = read_shape(json);
    } else if (key == "data_offsets") {
      json.list([&] { offsets.push_back(json.count()); });
    } else {
      json.skip();
    }
  });
  if (!dtype || !shape || offsets.size() != 2) {
    refuse("tensor '", name, "' needs a dtype, a shape and two data_offsets");
  }
  const std::uint64_t size = element_count(*shape) * size_of(*dtype);
  if (offsets[1] != offsets[0] + size) {
    refuse("tensor '", name, "' ", to_string(*shape), " takes ", size, " bytes, but its ",
           "data_offsets are ", offsets[0], " and ", offsets[1]);
  }
  return {{name, *dtype, std::move(*shape)}, {offsets[0], offsets[1]}};
}

std::vector<HeaderEntry> read_header(std::string_view header, Metadata& metadata) {
  std::vector<HeaderEntry> entries;
  std::unordered_set<std::string> keys;
  JsonReader json(header);
  json.object([&](const std::string& key) {
    if (!keys.insert(key).second) json.fail("the key '", key, "' is repeated");
    if (key != kMetadataKey) {
      entries.push_back(read_entry(json, key));
    } else if (json.peek() == JsonReader::Type::null) {
      json.skip();
    } else {
      metadata = read_metadata(json);
    }
  });
  json.finish();
  return entries;
}

void check_header_size(std::uint64_t size) {
  if (size <= limits::kSafetensorsHeaderBytes) return;
  refuse("the safetensors header takes ", size, " bytes; the limit is ",
         limits::kSafetensorsHeaderBytes);
}

}  // namespace

bool looks_like_safetensors(std::string_view start) {
  return start.size() > kLengthBytes && start[kLengthBytes] == '{' && start[kLengthBytes - 1] == 0;
}

Safetensors read_safetensors(std::string_view bytes) {
  if (!looks_like_safetensors(bytes)) refuse("this does not begin as a safetensors file does");
  std::uint64_t header_size = 0;
  std::memcpy(&header_size, bytes.data(), kLengthBytes);
  bytes.remove_prefix(kLengthBytes);
  check_header_size(header_size);
  if (header_size > bytes.size()) refuse("the file is cut off inside its header");

  Safetensors content;
  std::vector<HeaderEntry> entries = read_header(bytes.substr(0, header_size), content.metadata);
  bytes.remove_prefix(header_size);
  std::ranges::stable_sort(entries, {}, &HeaderEntry::offsets);
  std::uint64_t used = 0;
  for (auto& [tensor, offsets] : entries) {
    if (offsets.first != used) {
      refuse("tensor '", tensor.name, "' starts at byte ", offsets.first, " of the data, not at ",
             used, "; tensors may not overlap or leave gaps");
    }
    if (offsets.second > bytes.size()) {
      refuse("the file is cut off inside tensor '", tensor.name, "'");
    }
    tensor.bytes = bytes.substr(used, offsets.second - used);
    used = offsets.second;
    content.tensors.push_back(std::move(tensor));
  }
  if (used < bytes.size()) refuse(bytes.size() - used, " bytes follow the last tensor");
  return content;
}

std::string write_safetensors(const Safetensors& content) {
  JsonWriter json;
  json.raw("{");
  if (!content.metadata.empty()) {
    json.key(kMetadataKey).metadata(content.metadata).raw(content.tensors.empty() ? "" : ", ");
  }
  std::size_t used = 0;
  json.join(content.tensors, ", ", [&](const StoredTensor& tensor) {
    json.key(tensor.name).raw("{");
    json.key("dtype").string(std::ranges::find(kDtypes, tensor.dtype, &DtypeName::second)->first);
    json.raw(", ").key("shape").shape(tensor.shape);
    json.raw(", ").key("data_offsets").raw("[").integer(used);
    used += tensor.bytes.size();
    json.raw(", ").integer(used).raw("]}");
  });
  std::string header = json.raw("}").take();
  header.resize((header.size() + kLengthBytes - 1) / kLengthBytes * kLengthBytes, ' ');
  const std::uint64_t header_size = header.size();
  check_header_size(header_size);

  std::string bytes;
  bytes.reserve(kLengthBytes + header.size() + used);
  bytes.append(bytes_of(std::span(&header_size, 1))).append(header);
  for (const StoredTensor& tensor : content.tensors) bytes += tensor.bytes;
  return bytes;
}

}  // namespace dagmill::io
