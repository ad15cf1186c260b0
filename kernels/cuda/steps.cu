// Thrust is slow to compile, so all its uses are in this file.

#include "kernels/cuda/steps.hpp"

#include <thrust/execution_policy.h>
#include <thrust/for_each.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/system_error.h>

#include "kernels/cuda/learning.hpp"
#include "kernels/cuda/platform.cuh"
#include "kernels/cuda/stages.hpp"
#include "kernels/loss.hpp"

namespace dagmill::cuda {
namespace {

// A thread adds up this many rows' losses, and then as many partial sums.
constexpr std::size_t kLossesPerThread = 16;

std::size_t folded(std::size_t count) { return (count + kLossesPerThread - 1) / kLossesPerThread; }

template <typename Step>
cudaError_t for_each_index(std::size_t count, cudaStream_t stream, Step step) {
  if (count == 0) return cudaSuccess;
  cudaGetLastError();  // Thrust would report an old error of the application's as its own.
  try {
    thrust::for_each_n(DAGMILL_THRUST_POLICY(stream), thrust::counting_iterator<std::size_t>(0),
                       count, step);
  } catch (const thrust::system_error& error) {
    return static_cast<cudaError_t>(error.code().value());
  }
  return cudaSuccess;
}

template <typename T>
DAGMILL_PORTABLE T* row_of(const StackView<T>& stack, std::size_t member, std::size_t row) {
  return stack.first.data + member * stack.stride + row * stack.first.stride;
}

}  // namespace

template <typename From, typename To>
cudaError_t convert(StackView<const From> from, StackView<To> to, const std::uint8_t* active,
                    cudaStream_t stream) {
  const std::size_t rows = from.first.rows;
  const std::size_t columns = from.first.columns;
  return for_each_index(from.members * rows * columns, stream, [=] __device__(std::size_t index) {
    const std::size_t member = index / columns / rows;
    const std::size_t row = index / columns % rows;
    if (active != nullptr && active[member] == 0) return;
    row_of(to, member, row)[index % columns] =
        static_cast<To>(row_of(from, member, row)[index % columns]);
  });
}

template <typename T>
cudaError_t look_up(Binding<T> binding, MatrixView<T> values, cudaStream_t stream) {
  return for_each_index(values.rows * values.columns, stream, [=] __device__(std::size_t index) {
    const std::size_t row = index / values.columns;
    const std::size_t column = index % values.columns;
    values.data[row * values.stride + column] = *binding.find(binding.refs[column], row);
  });
}

std::size_t loss_scratch_size(std::size_t rows) { return folded(rows); }

// The scratch is [part][member]. Each round folds the later parts onto the first ones, in place.
template <typename T>
cudaError_t add_losses(Loss loss, StackView<const T> outputs, StackView<const T> targets,
                       const double* labels, const std::uint8_t* active, double* scratch,
                       cudaStream_t stream) {
  const std::size_t members = outputs.members;
  const std::size_t rows = outputs.first.rows;
  const std::size_t columns = outputs.first.columns;
  const std::size_t parts = folded(rows);
  cudaError_t status = for_each_index(members * parts, stream, [=] __device__(std::size_t index) {
    const std::size_t member = index / parts;
    const bool is_active = active == nullptr || active[member] != 0;
    double sum = 0;
    for (std::size_t row = index % parts; is_active && row < rows; row += parts) {
      sum += row_loss(loss, row_of(outputs, member, row), row_of(targets, member, row), columns,
                      targets.first.columns != columns, labels);
    }
    scratch[index % parts * members + member] = sum;
  });
  for (std::size_t left = parts; left > 1 && status == cudaSuccess; left = folded(left)) {
    const std::size_t kept = folded(left) * members;
    status = for_each_index(kept, stream, [=] __device__(std::size_t index) {
      for (std::size_t other = index + kept; other < left * members; other += kept) {
        scratch[index] += scratch[other];
      }
    });
  }
  return status;
}

template <typename T>
cudaError_t Learning<T>::collect(ShareView shares, Totals totals, double scale, T* gradients,
                                 std::size_t count, double* loss, cudaStream_t stream) {
  return for_each_index(loss != nullptr ? count + 1 : count, stream, [=] __device__(std::size_t i) {
    double sum = 0;
    for (std::uint32_t part = 0; part < totals.parts; ++part) {
      sum += dagmill::collect(shares, totals.sums + part * totals.sum_count, i);
    }
    if (i < count) {
      gradients[i] = static_cast<T>(scale * sum);
    } else {
      *loss += sum;
    }
  });
}

template <typename T>
cudaError_t Learning<T>::descend(Step step, const T* gradients, T* parameters, T* moments,
                                 std::size_t count, cudaStream_t stream) {
  return for_each_index(count, stream, [=] __device__(std::size_t i) {
    if (step.adam) {
      dagmill::descend<true>(step, gradients[i], parameters[i], moments[i], moments[count + i]);
    } else {
      dagmill::descend<false>(step, gradients[i], parameters[i], moments[i], moments[count + i]);
    }
  });
}

template <typename T>
cudaError_t Learning<T>::gather(const T* from, const std::uint32_t* places, T* to,
                                std::size_t count, cudaStream_t stream) {
  return for_each_index(count, stream, [=] __device__(std::size_t i) { to[i] = from[places[i]]; });
}

template <typename From, typename To>
cudaError_t Copying<From, To>::scatter(const From* from, const std::uint32_t* places, To* to,
                                       std::size_t count, cudaStream_t stream) {
  return for_each_index(
      count, stream, [=] __device__(std::size_t i) { to[places[i]] = static_cast<To>(from[i]); });
}

template <typename From, typename To>
cudaError_t Copying<From, To>::take_rows(MatrixView<const From> from, const std::size_t* order,
                                         MatrixView<To> to, cudaStream_t stream) {
  return for_each_index(to.rows * to.columns, stream, [=] __device__(std::size_t i) {
    const std::size_t row = i / to.columns;
    const std::size_t column = i - row * to.columns;
    to.data[row * to.stride + column] =
        static_cast<To>(from.data[(order != nullptr ? order[row] : row) * from.stride + column]);
  });
}

template <typename T>
cudaError_t FrameEnds<T>::put_rows(MatrixView<const T> rows, Frames<T> frames,
                                   std::uint32_t address, cudaStream_t stream) {
  return for_each_index(rows.rows * rows.columns, stream, [=] __device__(std::size_t i) {
    const std::size_t row = i / rows.columns;
    const std::size_t column = i - row * rows.columns;
    frames.of_row(row, rows.columns)[address + column] = rows.data[row * rows.stride + column];
  });
}

template <typename T>
cudaError_t FrameEnds<T>::take_rows(Frames<T> frames, const RowPlace* places, MatrixView<T> rows,
                                    cudaStream_t stream) {
  return for_each_index(rows.rows * rows.columns, stream, [=] __device__(std::size_t i) {
    const std::size_t row = i / rows.columns;
    const std::size_t column = i - row * rows.columns;
    const RowPlace place = places[column];
    rows.data[row * rows.stride + column] = frames.of_row(row, place.row_stride)[place.address];
  });
}

template struct FrameEnds<float>;
template struct FrameEnds<double>;
template struct Learning<float>;
template struct Learning<double>;
template struct Copying<float, float>;
template struct Copying<float, double>;
template struct Copying<double, float>;
template struct Copying<double, double>;

template cudaError_t convert(StackView<const float>, StackView<double>, const std::uint8_t*,
                             cudaStream_t);
template cudaError_t convert(StackView<const double>, StackView<float>, const std::uint8_t*,
                             cudaStream_t);
template cudaError_t look_up(Binding<float>, MatrixView<float>, cudaStream_t);
template cudaError_t look_up(Binding<double>, MatrixView<double>, cudaStream_t);
template cudaError_t add_losses(Loss, StackView<const float>, StackView<const float>, const double*,
                                const std::uint8_t*, double*, cudaStream_t);
template cudaError_t add_losses(Loss, StackView<const double>, StackView<const double>,
                                const double*, const std::uint8_t*, double*, cudaStream_t);

}  // namespace dagmill::cuda
