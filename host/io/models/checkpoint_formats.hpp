#pragma once

#include <string>

#include "dagmill/checkpoint.hpp"
#include "host/io/models/json_reader.hpp"
#include "host/io/models/safetensors.hpp"

namespace dagmill::io {

Checkpoint read_safetensors_checkpoint(const Safetensors& content);
Checkpoint read_json_checkpoint(JsonReader json);

// The binary forms are float32 if that holds every value exactly, and otherwise float64.
std::string write_safetensors_checkpoint(const Checkpoint& checkpoint);
std::string write_json_checkpoint(const Checkpoint& checkpoint);
std::string write_npy_checkpoint(const Checkpoint& checkpoint);

}  // namespace dagmill::io
