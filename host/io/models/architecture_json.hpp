#pragma once

#include <string>

#include "dagmill/architecture.hpp"
#include "host/io/models/json_reader.hpp"

// The JSON architecture format, which docs/model.md defines.

namespace dagmill::io {

Architecture read_json_architecture(JsonReader json);
std::string write_json_architecture(const Architecture& architecture);

}  // namespace dagmill::io
