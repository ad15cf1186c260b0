#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "dagmill/io.hpp"

namespace dagmill::io {

/// Imports the content of an ONNX file as the network of one row. External data is read from
/// `folder`, or refused without one. Of the options it reads `batch_axis`, `dimensions` and
/// `notice`.
Model read_onnx(std::string_view bytes, const std::optional<std::filesystem::path>& folder,
                const LoadOptions& options = {});

}  // namespace dagmill::io
