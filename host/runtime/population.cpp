#include "dagmill/population.hpp"

#include <algorithm>

#include "host/graph/message.hpp"
#include "host/runtime/engine.hpp"
#include "host/runtime/thread_pool.hpp"

namespace dagmill {
namespace {

Precision highest_precision(std::span<const Model> models) {
  Precision highest = Precision::float32;
  for (const Model& model : models) {
    highest = std::max(highest, model.architecture().description().precision);
  }
  return highest;
}

std::vector<Member> compile_all(std::span<const Model> models, const Options& options) {
  std::vector<Member> members;
  members.reserve(models.size());
  for (const Model& model : models) members.push_back({model});
  parallel_for(members.size(), options.threads, [&](std::size_t index) {
    try {
      members[index] = compile(models[index], options);
    } catch (const InputError& error) {
      refuse("member ", index, ": ", error.what());
    }
  });
  return members;
}

}  // namespace

class Population::Impl {
 public:
  Impl(std::vector<Model> members, Options given)
      : models(align_members(std::move(members), given.notice)),
        options(complete(std::move(given), highest_precision(models))),
        engine(compile_all(models, options), options) {}

  std::vector<Model> models;
  Options options;
  Engine engine;
};

Population::Population(std::vector<Model> members, Options options)
    : impl_(std::make_unique<Impl>(std::move(members), std::move(options))) {}
Population::Population(Population&&) noexcept = default;
Population& Population::operator=(Population&&) noexcept = default;
Population::~Population() = default;

void Population::evaluate(StackView<const float> inputs, StackView<float> outputs,
                          const Call& call) const {
  impl_->engine.evaluate<float>({}, inputs, outputs, call);
}

void Population::evaluate(StackView<const double> inputs, StackView<double> outputs,
                          const Call& call) const {
  impl_->engine.evaluate<double>({}, inputs, outputs, call);
}

std::vector<double> Population::loss(Loss loss, StackView<const float> inputs,
                                     StackView<const float> targets, const Call& call) const {
  return impl_->engine.loss<float>(loss, {}, inputs, targets, call);
}

std::vector<double> Population::loss(Loss loss, StackView<const double> inputs,
                                     StackView<const double> targets, const Call& call) const {
  return impl_->engine.loss<double>(loss, {}, inputs, targets, call);
}

std::span<const Model> Population::members() const { return impl_->models; }

const Options& Population::options() const { return impl_->options; }

Summary Population::summary() const { return impl_->engine.summary(); }

}  // namespace dagmill
