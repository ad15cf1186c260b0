#include "tests/fuzz/models.hpp"

void fuzz(std::string_view bytes) {
  fuzz_model(dagmill::Model(dagmill::architecture_from_bytes(bytes)));
}
