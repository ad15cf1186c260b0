#pragma once

#include "dagmill/neat.hpp"
#include "host/io/models/json_reader.hpp"

namespace dagmill::io {

/// Reads what `neat.export.export_network_json` writes. Keys that mean nothing here are passed
/// over.
NeatGenome read_neat_export(JsonReader json);

}  // namespace dagmill::io
