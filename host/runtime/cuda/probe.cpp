#include "host/runtime/cuda/probe.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "dagmill/generate.hpp"

namespace dagmill::cuda {
namespace {

// The columns of `rows` past `inputs`, and as many of the result, are padding.
template <typename T>
std::vector<T> run(Gpu& gpu, const Way<T>& way, const Matrix<T>& rows, std::size_t inputs,
                   std::size_t outputs, std::size_t output_stride) {
  const Gpu::Lease channel = gpu.lease_channel();
  const std::size_t output_count = (rows.rows() + 1) * output_stride;
  const Scratch from(gpu, rows.values().size_bytes(), channel->stream);
  const Scratch to(gpu, output_count * sizeof(T), channel->stream);
  send(gpu, std::vector(rows.values().begin(), rows.values().end()), from.as<T>(), channel->stream);
  send(gpu, std::vector<T>(output_count, -777), to.as<T>(), channel->stream);
  way({from.as<T>(), rows.rows(), inputs, rows.columns()},
      {to.as<T>(), rows.rows(), outputs, output_stride}, channel->stream);
  return fetch(to.as<T>(), output_count, channel->stream);
}

}  // namespace

template <typename T>
bool give_same_bits(Gpu& gpu, std::size_t inputs, std::size_t outputs, const Way<T>& trusted,
                    const Way<T>& tried) {
  using Limits = std::numeric_limits<T>;
  constexpr std::array kOddities = {Limits::infinity(),
                                    -Limits::infinity(),
                                    Limits::quiet_NaN(),
                                    Limits::denorm_min(),
                                    -Limits::min() / 3,
                                    Limits::max(),
                                    T{0},
                                    T{-1000}};
  const auto agree = [&](std::size_t row_count, std::size_t misalignment) {
    const auto stride = [&](std::size_t columns) { return (columns + 3) / 4 * 4 + misalignment; };
    Matrix<T> rows = random_rows<T>(row_count, stride(inputs), misalignment);
    for (std::size_t row = 0; row < row_count / 2 && inputs > 0; ++row) {
      const T oddity = kOddities[row % kOddities.size()];
      rows(2 * row, row * 7 % inputs) = oddity;
      if (row < kOddities.size()) std::ranges::fill(rows.view().row(2 * row), oddity);
    }
    return std::ranges::equal(
        run(gpu, trusted, rows, inputs, outputs, stride(outputs)),
        run(gpu, tried, rows, inputs, outputs, stride(outputs)), [](T a, T b) {
          return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
        });
  };
  return agree(133, 0) && agree(21, 1);
}

double relative_error(Gpu& gpu, std::size_t inputs, std::size_t outputs, const Way<float>& trusted,
                      const Way<float>& tried) {
  const Matrix<float> rows = random_rows<float>(32, inputs);
  const std::vector<float> want = run(gpu, trusted, rows, inputs, outputs, outputs);
  const std::vector<float> got = run(gpu, tried, rows, inputs, outputs, outputs);
  double error = 0;
  double size = 0;
  for (std::size_t i = 0; i < rows.rows() * outputs; ++i) {
    if (!std::isfinite(want[i])) continue;
    error += std::pow(static_cast<double>(got[i]) - want[i], 2);
    size += std::pow(static_cast<double>(want[i]), 2);
  }
  return error == 0 ? 0 : std::sqrt(error / size);
}

template bool give_same_bits(Gpu&, std::size_t, std::size_t, const Way<float>&, const Way<float>&);
template bool give_same_bits(Gpu&, std::size_t, std::size_t, const Way<double>&,
                             const Way<double>&);

}  // namespace dagmill::cuda
