// One model with one checkpoint, and every way to run it.

#include "dagmill/verify.hpp"
#include "host/graph/message.hpp"
#include "host/runtime/cuda/launcher.hpp"
#include "host/runtime/cuda/matrices.hpp"
#include "host/runtime/cuda/model_tapes.hpp"
#include "host/runtime/cuda/probe.hpp"
#include "host/runtime/cuda/resident.hpp"

namespace dagmill::cuda {
namespace {

// A checkpoint, bound for each tape of its model.
template <typename T>
struct DeviceWeights {
  DeviceWeights(Gpu& gpu, const ModelTapes<T>& model, const Member& member) {
    std::optional<std::vector<std::uint16_t>> matrices;
    for (const Tape& tape : model.tapes) {
      std::vector<T>& weights = by_tape.emplace_back().weights;
      if (tape.program.get() == &member.program()) {
        weights = member.weights.as<T>();
      } else {
        weights.resize(tape.program->weight_refs.size());
        tape.program->bind(member.model.theta(), std::span(member.weights.uniforms),
                           weights.data());
      }
      if constexpr (sizeof(T) == 4) {
        if (tape.panels) matrices = round_matrices(*tape.panels, weights);
      }
    }
    has_matrices = matrices.has_value();
    upload = Upload(gpu, [&](Upload& into) {
      for (std::size_t i = 0; i < by_tape.size(); ++i) {
        const Tape& tape = model.tapes[i];
        by_tape[i].batch = {.shared = {tape.view, into.place(by_tape[i].weights)},
                            .panels = tape.panel_view};
      }
      if (matrices) by_tape.back().batch.panels.weights = into.place(*matrices);
    });
    for (std::size_t i = model.outlook.is_possible ? 1 : 0; i < by_tape.size(); ++i) {
      by_tape[i].weights = std::vector<T>();
    }
  }

  std::vector<Bound<T>> by_tape;
  bool has_matrices = false;
  Upload upload;
};

template <typename T>
class ResidentModel final : public Resident<T>, private CodeOwner {
 public:
  ResidentModel(Gpu& gpu, std::shared_ptr<ModelTapes<T>> model, const Member& member,
                const Options& options)
      : gpu_(gpu),
        tuning_(options.tuning),
        model_(std::move(model)),
        weights_(std::make_shared<const DeviceWeights<T>>(gpu, *model_, member)),
        source_{{model_, model_->tapes.data()}, {weights_, weights_->by_tape.data()}},
        baked_(std::make_shared<GeneratedCode<T>>(gpu, model_->outlook, true, options)) {
    if constexpr (sizeof(T) == 4) {
      if (model_->has_panels()) uses_panels_ = passes_with_panels(options);
    }
    if (const Plan first = plans(call_size(1))[0]; first.is_generated()) code(first).make(source_);
  }

  void queue(const DeviceWork<T>& work, cudaStream_t stream) const override {
    if (!work.is_active(0)) return;
    const CallSize size = call_size(work.inputs.first.rows);
    contest(size).run(size, stream, this, work.choice, [&](const Plan& plan) {
      queue_plan(plan, work.inputs.first, work.outputs.first, &graphs_, stream);
    });
  }

  [[nodiscard]] std::string describe(std::size_t rows) const override {
    return cuda::describe(contest(call_size(std::max<std::size_t>(rows, 1))).leader(this), gpu_,
                          sizeof(T));
  }

 private:
  static CallSize call_size(std::size_t rows) { return {Purpose::model, 1, rows, sizeof(T)}; }

  [[nodiscard]] GeneratedCode<T>& code(const Plan& plan) const {
    return plan.kernel == CudaKernel::baked ? *baked_ : *model_->code;
  }
  [[nodiscard]] Readiness readiness(const Plan& plan) const override {
    return code(plan).readiness();
  }
  void missed(const Plan& plan, double seconds) const override {
    code(plan).earn(seconds, source_);
  }

  [[nodiscard]] Contest& contest(CallSize size) const {
    return model_->contests.find(uses_panels_ ? 1 : 0, size, gpu_, tuning_.racing,
                                 [&] { return plans(size); });
  }

  [[nodiscard]] std::vector<Plan> tape_plans(bool with_panels, CallSize size,
                                             const Tuning& tuning) const {
    const std::span<const Profile> profiles = model_->profiles;
    const std::size_t exact = model_->exact_tape_count();
    std::vector<Plan> plans = make_plans(
        with_panels ? profiles.subspan(exact) : profiles.first(exact), size, gpu_, tuning);
    for (Plan& plan : plans) plan.tape += with_panels ? exact : 0;
    return plans;
  }

  [[nodiscard]] std::vector<Plan> plans(CallSize size) const {
    // A wave's code gives each multiprocessor hundreds of rows.
    constexpr std::size_t kFewestRowsByWaves = 2048;
    const codegen::Outlook& outlook = model_->outlook;
    const Plan baked{{.kernel = CudaKernel::baked}};
    const Plan generated = outlook.takes_weights ? Plan{{.kernel = CudaKernel::generated}} : baked;
    const CudaKernel pinned = tuning_.cuda_kernel;
    if (!uses_panels_ && (pinned == CudaKernel::generated || pinned == CudaKernel::baked)) {
      if (!outlook.is_possible) refuse("the model is too large for generated code");
      return {pinned == CudaKernel::baked ? baked : generated};
    }

    std::vector<Plan> plans = tape_plans(uses_panels_, size, tuning_);
    const bool is_open =
        pinned == CudaKernel::automatic && tuning_.tile_bytes == 0 && tuning_.block_threads == 0;
    if (is_open && tuning_.generate_code && !uses_panels_ && outlook.is_promising &&
        (outlook.is_whole || size.rows >= kFewestRowsByWaves)) {
      plans.insert(plans.begin() + 1, baked);
      if (generated != baked) plans.insert(plans.begin() + 1, generated);
    }
    return plans;
  }

  void queue_plan(const Plan& plan, MatrixView<const T> inputs, MatrixView<T> outputs,
                  WaveGraphs* graphs, cudaStream_t stream) const {
    const Bound<T>& bound = weights_->by_tape[plan.tape];
    if (plan.is_generated()) return code(plan).queue(bound, inputs, outputs, stream);
    queue_job(gpu_, plan, model_->tapes[plan.tape], bound.batch.with_rows(inputs, outputs), graphs,
              stream);
  }

  // This is settled before the first call, so that all calls have the same bits.
  [[nodiscard]] bool passes_with_panels(const Options& options) const {
    const auto way = [this](bool with_panels) -> Way<float> {
      return [=, this](MatrixView<const T> inputs, MatrixView<T> outputs, cudaStream_t stream) {
        queue_plan(tape_plans(with_panels, call_size(inputs.rows), {.racing = Racing::off})[0],
                   inputs, outputs, nullptr, stream);
      };
    };
    const ProgramView& program = model_->tapes[0].view;
    std::string cause = "a weight is out of its range";
    if (weights_->has_matrices) {
      const double error =
          relative_error(gpu_, program.input_count, program.output_count, way(false), way(true));
      // The largest error of a batch is several times the norm's.
      if (error <= default_tolerance(Precision::float32, options.math) / 4) return true;
      cause = concat("it strays by ", error, " on seeded rows");
    }
    if (options.notice) {
      options.notice(concat("cuda:", gpu_.ordinal, " computes this model exactly, and not with ",
                            to_string(options.math), ": ", cause));
    }
    return false;
  }

  Gpu& gpu_;
  Tuning tuning_;
  std::shared_ptr<ModelTapes<T>> model_;
  std::shared_ptr<const DeviceWeights<T>> weights_;
  typename GeneratedCode<T>::Source source_;
  std::shared_ptr<GeneratedCode<T>> baked_;
  bool uses_panels_ = false;
  mutable WaveGraphs graphs_;
};

}  // namespace

template <typename T>
std::shared_ptr<const Resident<T>> place_model(Gpu& gpu, const Member& member,
                                               const Options& options,
                                               std::shared_ptr<void>& shared) {
  if (!shared) shared = std::make_shared<ModelTapes<T>>(gpu, member, options);
  return std::make_shared<ResidentModel<T>>(gpu, std::static_pointer_cast<ModelTapes<T>>(shared),
                                            member, options);
}

template std::shared_ptr<const Resident<float>> place_model(Gpu&, const Member&, const Options&,
                                                            std::shared_ptr<void>&);
template std::shared_ptr<const Resident<double>> place_model(Gpu&, const Member&, const Options&,
                                                             std::shared_ptr<void>&);

}  // namespace dagmill::cuda
