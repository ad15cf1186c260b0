#pragma once

#include <cstdlib>

#include "dagmill/draw.hpp"
#include "dagmill/io.hpp"
#include "host/io/models/architecture_json.hpp"
#include "tests/fuzz/fuzz.hpp"

/// Requires that what was read can be drawn, and written and read again in both formats.
inline void fuzz_model(const dagmill::Model& model) {
  using namespace dagmill;
  const Architecture& architecture = model.architecture();
  // A few bytes can describe billions.
  if (architecture.edge_count() > 10'000 || architecture.value_count() > 10'000) return;
  to_svg(model);
  to_dot(model, {.max_nodes = 0});
  const std::string binary = to_bytes(architecture);
  try {
    if (to_bytes(architecture_from_bytes(binary)) != binary) std::abort();
    const Architecture copy = architecture_from_bytes(io::write_json_architecture(architecture));
    if (copy.output_count() != architecture.output_count()) std::abort();
  } catch (const InputError&) {
    std::abort();
  }
}
