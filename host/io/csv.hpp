#pragma once

#include "dagmill/matrix.hpp"
#include "host/io/file.hpp"

namespace dagmill::io {

/// A whole table of numbers, in any dialect that rows may have. Throws InputError.
Matrix<double> read_csv(InputFile file);

}  // namespace dagmill::io
