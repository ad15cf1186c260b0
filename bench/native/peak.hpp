#pragma once

#include <string_view>

namespace dagmill::bench {

/// Does nothing but float32 multiply-adds in registers, on each of `threads` threads, for some
/// milliseconds. Returns their number. `instruction_set` is one of `instruction_sets()`.
double multiply_add_at_peak(std::string_view instruction_set, int threads);

}  // namespace dagmill::bench
