#pragma once

#include <string>
#include <string_view>

#include "dagmill/printable.hpp"
#include "host/io/row_source.hpp"
#include "tests/fuzz/fuzz.hpp"

/// Reads the first rows under several schemas.
inline void fuzz_rows(std::string_view bytes, dagmill::RowFormat format) {
  using namespace dagmill;
  for (const RowSchema& schema :
       {RowSchema{}, RowSchema{1}, RowSchema{2, {"a", "b"}}, RowSchema{6, {}, {2, 3}}}) {
    try {
      const auto source = io::open_rows({"rows", std::string(bytes)}, schema,
                                        {.format = format, .notice = [](std::string_view) {}});
      if (source->columns() > 4096) continue;
      Matrix<float> rows(7, source->columns());
      for (int step = 0; step < 50 && source->read(rows.view()) > 0;) ++step;
    } catch (const InputError& error) {
      printable(error.what());
    }
  }
}
