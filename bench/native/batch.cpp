#include "bench/native/batch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "bench/native/gpu.hpp"
#include "dagmill/errors.hpp"

namespace dagmill::bench {

Expectation expect(const Workload& workload, Math math) {
  constexpr std::size_t kSteps = 12;
  const auto rows = workload.pattern.view().slice(0, workload.checked_rows());
  Expectation expectation;
  for (std::size_t step = 0; step <= kSteps; ++step) {
    const std::size_t member = (workload.members.size() - 1) * step / kSteps;
    expectation.try_emplace(member, workload.members[member], rows,
                            default_tolerance(Precision::float32, math));
  }
  return expectation;
}

Batch::Batch(const Workload& workload, std::size_t rows, Memory memory)
    : memory_(memory), checked_rows_(std::min(rows, workload.checked_rows())), checked_starts_{0} {
  if (rows >= 4 * checked_rows_) checked_starts_ = {0, rows / 2, rows - checked_rows_};
  const Model& model = workload.members.front();
  const std::size_t members = workload.members.size();
  outputs_ = {allocate(members * rows, model.output_count()).slice(0, rows), members};

  const bool has_checkpoints = workload.form == Workload::Form::checkpoints;
  const std::size_t copies = has_checkpoints ? members : 1;
  inputs_ = {allocate(copies * rows, model.input_count()).slice(0, rows), copies};
  const MatrixView<const float> pattern = workload.pattern;
  for (std::size_t member = 0; member < copies; ++member) {
    const auto place = [&](std::size_t start, std::size_t count) {
      copy(pattern.slice(0, count), inputs_[member].slice(start, count));
    };
    for (std::size_t start = 0; start < rows; start += pattern.rows) {
      place(start, std::min(pattern.rows, rows - start));
    }
    for (const std::size_t start : checked_starts_) place(start, checked_rows_);
  }
  if (!has_checkpoints) {
    inputs_ = StackView<float>::shared(inputs_.first, members);
    return;
  }

  checkpoints_ = allocate(members, model.theta().size());
  for (std::size_t member = 0; member < members; ++member) {
    const std::span<const double> theta = workload.members[member].theta();
    const Matrix<float> rounded(MatrixView<const double>{theta.data(), 1, theta.size()});
    copy(rounded, checkpoints_.slice(member, 1));
  }
}

void Batch::poison(const Expectation& expectation) const {
  Matrix<float> junk(checked_rows_, outputs_.first.columns);
  std::ranges::fill(junk.values(), std::numeric_limits<float>::quiet_NaN());
  for (const auto& [member, verifier] : expectation) {
    for (const std::size_t start : checked_starts_) {
      copy(junk, outputs_[member].slice(start, checked_rows_));
    }
  }
}

void Batch::check(const Expectation& expectation, const std::string& kernel) const {
  Matrix<float> got(checked_rows_, outputs_.first.columns);
  std::size_t judged = 0;
  for (const auto& [member, verifier] : expectation) {
    for (const std::size_t start : checked_starts_) {
      copy(outputs_[member].slice(start, checked_rows_), got);
      const Agreement agreement = verifier.check(got);
      judged += checked_rows_ - agreement.ill_conditioned_rows;
      if (agreement.failed_rows == 0) continue;
      const Agreement::Worst& worst = agreement.worst;
      throw Error(fmt::format("wrong result from {}: member {}, row {}, output {} is {}, not {}",
                              kernel, member, start + worst.row, worst.output, worst.got,
                              worst.want));
    }
  }
  if (judged == 0) throw Error("no row is well enough conditioned to be checked");
}

MatrixView<float> Batch::allocate(std::size_t rows, std::size_t columns) {
  storage_.push_back(memory_.is_host() ? std::make_shared<float[]>(rows * columns)
                                       : gpu::allocate(rows * columns));
  return {storage_.back().get(), rows, columns, columns, memory_};
}

void Batch::copy(MatrixView<const float> from, MatrixView<float> to) const {
  if (memory_.is_host()) {
    std::copy_n(from.data, from.rows * from.columns, to.data);
  } else {
    gpu::copy(to.data, from.data, from.rows * from.columns);
  }
}

}  // namespace dagmill::bench
