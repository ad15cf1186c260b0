#pragma once

#include <string>

#include "dagmill/architecture.hpp"
#include "host/io/models/safetensors.hpp"

// The binary architecture format: an Architecture's own arrays in a safetensors container.
// docs/model.md gives the layout, which files that users have stored depend on.

namespace dagmill::io {

/// Whether the container holds an architecture, of any version, rather than a checkpoint.
bool holds_architecture(const Safetensors& content);
Architecture read_binary_architecture(const Safetensors& content);
std::string write_binary_architecture(const Architecture& architecture);

}  // namespace dagmill::io
