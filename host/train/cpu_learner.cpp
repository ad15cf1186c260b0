#include <algorithm>
#include <utility>

#include "host/runtime/backend.hpp"
#include "host/runtime/cpu/tiles.hpp"
#include "host/runtime/machine.hpp"
#include "host/runtime/thread_pool.hpp"
#include "host/train/learner.hpp"

namespace dagmill {
namespace {

// Costs are in edge evaluations, of which a core does some tens each nanosecond.
constexpr double kSmallestPart = 1e6;  // Worth handing to another thread.
constexpr double kLargestPart = 2e9;   // Polls stay a fraction of a second apart.
constexpr std::size_t kWantedParts = 64;
// No more rows than these are added up in the rows' own precision.
constexpr std::size_t kMostPartRows = 16384;
// A thread fills about this many sums before all meet. Small networks so meet seldom.
constexpr std::size_t kRoundSums = std::size_t{1} << 18;
// Elements in one task of a pass over the state.
constexpr std::size_t kRangeSize = 16384;

template <typename T>
class CpuLearner final : public Learner {
  static constexpr std::size_t kWideRows = CpuTiles<T>::kWideRows;

 public:
  CpuLearner(const Executable& executable, const Options& options)
      : program_(*executable.gradient),
        rows_(executable.program),
        kernels_(cpu_kernels<T>(options.tuning)),
        tiles_(options.tuning),
        threads_(options.threads),
        state_(program_.empty_state<T>()),
        weights_(program_.weights.size()),
        totals_(program_.sum_count()) {
    if (!program_.compute_uniforms) return;
    forward_weights_ = constant_weights<T>(program_.compute_uniforms->program);
    reverse_weights_ = constant_weights<T>(program_.reverse_uniforms->program);
  }

  void set_parameters(std::span<const double> values) override {
    std::ranges::copy(values, state_.begin());
    moments_.clear();
    loss_ = 0;
    is_bound_ = false;
  }
  std::vector<double> parameters() override {
    return {state_.data(), state_.data() + program_.parameters.size()};
  }
  void run(const Batch<float>& batch) override { run_batch(batch); }
  void run(const Batch<double>& batch) override { run_batch(batch); }
  double loss_sum(bool restart) override { return restart ? std::exchange(loss_, 0) : loss_; }

 private:
  template <typename Row>
  void run_batch(const Batch<Row>& batch) {
    if (!std::exchange(is_bound_, true)) bind();
    add_up_rows(batch);

    T* const gradients = state_.data() + program_.first_gradient;
    const ShareView shares{program_.share_starts.data(), program_.shares.data()};
    const double scale = batch.scale();
    for_ranges(program_.first_gradient, [&](std::size_t first, std::size_t end) {
      for (std::size_t i = first; i < end; ++i) {
        gradients[i] = static_cast<T>(scale * collect(shares, totals_.data(), i));
      }
    });
    if (program_.reverse_uniforms) run_pass(*program_.reverse_uniforms, reverse_weights_);

    if (batch.step != nullptr) {
      loss_ += collect(shares, totals_.data(), program_.first_gradient);
      batch.step->adam ? take_step<true>(*batch.step) : take_step<false>(*batch.step);
    } else {
      program_.scatter(gradients, batch.theta_gradient);
    }
  }

  template <typename Visit>
  void for_ranges(std::size_t count, Visit visit) const {
    parallel_for((count + kRangeSize - 1) / kRangeSize, threads_, [&](std::size_t range) {
      visit(range * kRangeSize, std::min(count, (range + 1) * kRangeSize));
    });
  }

  void gather(std::span<const std::uint32_t> places, T* into) const {
    for_ranges(places.size(), [&](std::size_t first, std::size_t end) {
      for (std::size_t i = first; i < end; ++i) into[i] = state_[places[i]];
    });
  }

  void run_pass(const StatePass& pass, const std::vector<T>& weights) {
    T* const values = reinterpret_cast<T*>(
        thread_scratch((pass.program.slot_count + pass.inputs.size()) * sizeof(T)));
    T* const inputs = values + pass.program.slot_count;
    gather(pass.inputs, inputs);
    kernels_.single_row(
        {pass.program.view(), weights.data(), nullptr}, {inputs, 1, pass.inputs.size()},
        {state_.data() + pass.first_output, 1, pass.program.outputs.size()}, values);
  }

  void bind() {
    if (program_.compute_uniforms) run_pass(*program_.compute_uniforms, forward_weights_);
    gather(program_.weights, weights_.data());
  }

  [[nodiscard]] std::size_t choose_part_rows(std::size_t rows) const {
    const auto row_cost = static_cast<double>(rows_.edge_count + rows_.slot_count + 1);
    const double wanted = std::clamp(static_cast<double>(rows) / kWantedParts,
                                     kSmallestPart / row_cost, kLargestPart / row_cost);
    const auto tiles = static_cast<std::size_t>(wanted) / kWideRows;
    return std::clamp(tiles * kWideRows, kWideRows, kMostPartRows);
  }

  // The parts do not depend on the threads, and are added to the totals in their order: so the bits
  // do not either. They run in rounds, which bounds the memory.
  template <typename Row>
  void add_up_rows(const Batch<Row>& batch) {
    const std::size_t part_rows = choose_part_rows(batch.rows());
    const std::size_t parts = (batch.rows() + part_rows - 1) / part_rows;
    const std::size_t count = totals_.size();
    const std::size_t thread_parts =
        std::clamp<std::size_t>(kRoundSums / (count + 1), 1, kWantedParts);
    const std::size_t round_size = std::min(parts, thread_parts * threads_);
    if (sums_.size() < round_size * count) sums_.resize(round_size * count);
    if (parts == 0) std::ranges::fill(totals_, 0);

    for (std::size_t done = 0; done < parts; done += round_size) {
      const std::size_t round = std::min(round_size, parts - done);
      parallel_for(
          round, threads_,
          [&](std::size_t part) {
            const std::size_t first = (done + part) * part_rows;
            run_rows(batch, first, std::min(batch.rows(), first + part_rows),
                     sums_.data() + part * count);
          },
          batch.call->poll);
      for_ranges(count, [&](std::size_t first, std::size_t end) {
        double* const totals = totals_.data();
        if (done == 0) std::fill(totals + first, totals + end, 0.0);
        for (std::size_t part = 0; part < round; ++part) {
          const T* const sums = sums_.data() + part * count;
#pragma omp simd
          for (std::size_t i = first; i < end; ++i) totals[i] += sums[i];
        }
      });
    }
  }

  template <typename Row>
  void run_rows(const Batch<Row>& batch, std::size_t first, std::size_t end, T* sums) const {
    const CpuJob<T> job{{rows_.view(), weights_.data(), nullptr}};
    const ProgramView& program = job.job.program;
    const std::size_t most_rows = tiles_.tile_rows(job, end - first);
    const std::size_t value_count = program.slot_count * most_rows + CpuTiles<T>::kNarrowRows;
    T* const values = reinterpret_cast<T*>(thread_scratch(
        (value_count + most_rows * (program.input_count + program.output_count)) * sizeof(T)));

    std::fill_n(sums, totals_.size(), T{0});
    while (first < end) {
      const std::size_t rows = std::min(end - first, tiles_.tile_rows(job, end - first));
      const MatrixView<T> inputs{values + value_count, rows, program.input_count};
      const MatrixView<T> outputs{inputs.data + rows * inputs.columns, rows, program.output_count};
      batch.stage(first, inputs);
      tiles_.run(job, inputs, outputs, values);
      kernels_.add_patches(program_.patches(), values, tiles_.tile_rows(job, rows), rows, sums);
      if (outputs.columns > 0) copy_rows(outputs, batch.input_gradients.slice(first, rows));
      first += rows;
    }
  }

  template <bool kAdam>
  void take_step(const Step& step) {
    const std::size_t count = program_.parameters.size();
    moments_.resize(2 * count);
    for_ranges(count, [&](std::size_t first, std::size_t end) {
      const Step copy = step;  // That no store can alias.
      T* const parameters = state_.data();
      const T* const gradients = parameters + program_.first_gradient;
      T* const means = moments_.data();
      T* const squares = means + count;
#pragma omp simd
      for (std::size_t i = first; i < end; ++i) {
        descend<kAdam>(copy, gradients[i], parameters[i], means[i], squares[i]);
      }
    });
    is_bound_ = false;
  }

  const GradientLayout& program_;
  const Program& rows_;
  cpu::Kernels<T> kernels_;
  CpuTiles<T> tiles_;
  int threads_;

  std::vector<T> state_;
  std::vector<T> moments_;  // The means, and then the squares.
  double loss_ = 0;
  std::vector<T> weights_;
  bool is_bound_ = false;  // Whether the weights are those of the state.
  std::vector<T> forward_weights_;
  std::vector<T> reverse_weights_;
  std::vector<T> sums_;  // [part of a round][sum]
  std::vector<double> totals_;
};

}  // namespace

std::unique_ptr<Learner> make_cpu_learner(const Executable& executable, const Options& options) {
  if (options.precision == Precision::float64) {
    return std::make_unique<CpuLearner<double>>(executable, options);
  }
  return std::make_unique<CpuLearner<float>>(executable, options);
}

}  // namespace dagmill
