#pragma once

#include <filesystem>

#include "dagmill/io.hpp"

namespace dagmill::io {

/// Reads the files `NAME-l1.tsv`, `NAME-l2.tsv`, ... (or `.mtx`, gzipped or not) as layers that
/// each compute `min(relu(x W + bias), cap)`. At most two of them are in memory at a time.
Model read_layer_folder(const std::filesystem::path& folder, const LoadOptions& options);

}  // namespace dagmill::io
