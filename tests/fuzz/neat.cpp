#include "host/io/models/neat_json.hpp"
#include "tests/fuzz/models.hpp"

void fuzz(std::string_view bytes) {
  fuzz_model(dagmill::from_neat(dagmill::io::read_neat_export(dagmill::io::JsonReader(bytes))));
}
