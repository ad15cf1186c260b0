#include "host/runtime/cpu/gradients.hpp"

#include <algorithm>
#include <utility>

#include "host/runtime/cpu/tiles.hpp"
#include "host/runtime/machine.hpp"
#include "host/runtime/thread_pool.hpp"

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
struct State final : GradientState {
  explicit State(const GradientLayout& layout)
      : GradientState(Memory{}),
        parameter_count(layout.parameters.size()),
        numbers(layout.empty_state<T>()),
        weights(layout.weights.size()),
        totals(layout.sum_count()) {}

  void set_parameters(std::span<const double> values) override {
    std::ranges::copy(values, numbers.begin());
    moments.clear();
    loss = 0;
    is_bound = false;
  }
  std::vector<double> parameters() override {
    return {numbers.data(), numbers.data() + parameter_count};
  }
  double loss_sum(bool restart) override { return restart ? std::exchange(loss, 0) : loss; }

  std::size_t parameter_count;
  std::vector<T> numbers;  // As the layout says.
  std::vector<T> moments;  // The means, and then the squares.
  double loss = 0;
  std::vector<T> weights;
  bool is_bound = false;  // Whether the weights are those of the parameters.
  std::vector<T> sums;    // [part of a round][sum]
  std::vector<double> totals;
};

template <typename T>
class CpuGradientBackend final : public BackendOf<CpuGradientBackend<T>, GradientBackend> {
  static constexpr std::size_t kWideRows = CpuTiles<T>::kWideRows;

 public:
  CpuGradientBackend(std::span<const Member> members, const Options& options)
      : layout_(*members[0].executable().gradient),
        rows_(members[0].program()),
        kernels_(cpu_kernels<T>(options.tuning)),
        tiles_(options.tuning),
        threads_(options.threads) {
    if (!layout_.compute_uniforms) return;
    forward_weights_ = constant_weights<T>(layout_.compute_uniforms->program);
    reverse_weights_ = constant_weights<T>(layout_.reverse_uniforms->program);
  }

  [[nodiscard]] std::unique_ptr<GradientState> make_state() const override {
    return std::make_unique<State<T>>(layout_);
  }

  [[nodiscard]] std::string describe(std::size_t rows) const override {
    return tiles_.describe({{rows_.view(), nullptr, nullptr}}, rows, threads_);
  }

  template <typename Row>
  void run_work(const Work<Row>& work) const {
    auto& state = static_cast<State<T>&>(*work.state);
    if (!std::exchange(state.is_bound, true)) bind(state);
    add_up_rows(work, state);

    T* const gradients = state.numbers.data() + layout_.first_gradient;
    const ShareView shares{layout_.share_starts.data(), layout_.shares.data()};
    const double scale = work.gradient_scale();
    for_ranges(layout_.first_gradient, [&](std::size_t first, std::size_t end) {
      for (std::size_t i = first; i < end; ++i) {
        gradients[i] = static_cast<T>(scale * collect(shares, state.totals.data(), i));
      }
    });
    if (layout_.reverse_uniforms) run_pass(state, *layout_.reverse_uniforms, reverse_weights_);

    if (work.step != nullptr) {
      state.loss += collect(shares, state.totals.data(), layout_.first_gradient);
      work.step->adam ? take_step<true>(state, *work.step) : take_step<false>(state, *work.step);
    } else {
      layout_.scatter(gradients, work.theta_gradient);
    }
  }

 private:
  template <typename Visit>
  void for_ranges(std::size_t count, Visit visit) const {
    parallel_for((count + kRangeSize - 1) / kRangeSize, threads_, [&](std::size_t range) {
      visit(range * kRangeSize, std::min(count, (range + 1) * kRangeSize));
    });
  }

  void gather(const State<T>& state, std::span<const std::uint32_t> places, T* into) const {
    for_ranges(places.size(), [&](std::size_t first, std::size_t end) {
      for (std::size_t i = first; i < end; ++i) into[i] = state.numbers[places[i]];
    });
  }

  void run_pass(State<T>& state, const StatePass& pass, const std::vector<T>& weights) const {
    T* const values = reinterpret_cast<T*>(
        thread_scratch((pass.program.slot_count + pass.inputs.size()) * sizeof(T)));
    T* const inputs = values + pass.program.slot_count;
    gather(state, pass.inputs, inputs);
    kernels_.single_row(
        {pass.program.view(), weights.data(), nullptr}, {inputs, 1, pass.inputs.size()},
        {state.numbers.data() + pass.first_output, 1, pass.program.outputs.size()}, values);
  }

  void bind(State<T>& state) const {
    if (layout_.compute_uniforms) run_pass(state, *layout_.compute_uniforms, forward_weights_);
    gather(state, layout_.weights, state.weights.data());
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
  void add_up_rows(const Work<Row>& work, State<T>& state) const {
    const std::size_t part_rows = choose_part_rows(work.rows());
    const std::size_t parts = (work.rows() + part_rows - 1) / part_rows;
    const std::size_t count = state.totals.size();
    const std::size_t thread_parts =
        std::clamp<std::size_t>(kRoundSums / (count + 1), 1, kWantedParts);
    const std::size_t round_size = std::min(parts, thread_parts * threads_);
    if (state.sums.size() < round_size * count) state.sums.resize(round_size * count);
    if (parts == 0) std::ranges::fill(state.totals, 0);

    for (std::size_t done = 0; done < parts; done += round_size) {
      const std::size_t round = std::min(round_size, parts - done);
      parallel_for(
          round, threads_,
          [&](std::size_t part) {
            const std::size_t first = (done + part) * part_rows;
            run_rows(work, state, first, std::min(work.rows(), first + part_rows),
                     state.sums.data() + part * count);
          },
          work.call->poll);
      for_ranges(count, [&](std::size_t first, std::size_t end) {
        double* const totals = state.totals.data();
        if (done == 0) std::fill(totals + first, totals + end, 0.0);
        for (std::size_t part = 0; part < round; ++part) {
          const T* const sums = state.sums.data() + part * count;
#pragma omp simd
          for (std::size_t i = first; i < end; ++i) totals[i] += sums[i];
        }
      });
    }
  }

  template <typename Row>
  void run_rows(const Work<Row>& work, const State<T>& state, std::size_t first, std::size_t end,
                T* sums) const {
    const CpuJob<T> job{{rows_.view(), state.weights.data(), nullptr}};
    const ProgramView& program = job.job.program;
    const std::size_t most_rows = tiles_.tile_rows(job, end - first);
    const std::size_t value_count = program.slot_count * most_rows + CpuTiles<T>::kNarrowRows;
    T* const values = reinterpret_cast<T*>(thread_scratch(
        (value_count + most_rows * (program.input_count + program.output_count)) * sizeof(T)));

    std::fill_n(sums, state.totals.size(), T{0});
    while (first < end) {
      const std::size_t rows = std::min(end - first, tiles_.tile_rows(job, end - first));
      const MatrixView<T> inputs{values + value_count, rows, program.input_count};
      const MatrixView<T> outputs{inputs.data + rows * inputs.columns, rows, program.output_count};
      work.join_rows(first, inputs);
      tiles_.run(job, inputs, outputs, values);
      kernels_.add_patches(layout_.patches(), values, tiles_.tile_rows(job, rows), rows, sums);
      if (outputs.columns > 0) copy_rows(outputs, work.outputs.first.slice(first, rows));
      first += rows;
    }
  }

  template <bool kAdam>
  void take_step(State<T>& state, const Step& step) const {
    const std::size_t count = layout_.parameters.size();
    state.moments.resize(2 * count);
    for_ranges(count, [&](std::size_t first, std::size_t end) {
      const Step copy = step;  // That no store can alias.
      T* const parameters = state.numbers.data();
      const T* const gradients = parameters + layout_.first_gradient;
      T* const means = state.moments.data();
      T* const squares = means + count;
#pragma omp simd
      for (std::size_t i = first; i < end; ++i) {
        descend<kAdam>(copy, gradients[i], parameters[i], means[i], squares[i]);
      }
    });
    state.is_bound = false;
  }

  const GradientLayout& layout_;
  const Program& rows_;
  cpu::Kernels<T> kernels_;
  CpuTiles<T> tiles_;
  int threads_;
  std::vector<T> forward_weights_;
  std::vector<T> reverse_weights_;
};

}  // namespace

std::unique_ptr<Backend> make_cpu_gradient_backend(std::span<const Member> members,
                                                   const Options& options) {
  return make_backend<CpuGradientBackend>(members, options);
}

}  // namespace dagmill
