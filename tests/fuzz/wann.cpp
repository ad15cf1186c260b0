#include "host/io/models/wann.hpp"

#include "host/io/csv.hpp"
#include "tests/fuzz/models.hpp"

void fuzz(std::string_view bytes) {
  const dagmill::Matrix<double> table = dagmill::io::read_csv({"wann", std::string(bytes)});
  fuzz_model(dagmill::io::from_wann(table, 1, 1, std::nullopt));
  fuzz_model(dagmill::io::from_wann(table, 0, 2, -0.5));
}
