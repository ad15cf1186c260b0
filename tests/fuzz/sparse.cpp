#include "tests/fuzz/rows.hpp"

void fuzz(std::string_view bytes) {
  fuzz_rows(bytes, dagmill::RowFormat::matrix_market);
  fuzz_rows(bytes, dagmill::RowFormat::triples);
}
