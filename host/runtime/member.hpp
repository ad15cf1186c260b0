#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "dagmill/evaluator.hpp"
#include "host/compile/pipeline.hpp"
#include "host/runtime/cpu/tape.hpp"

namespace dagmill {

/// An Executable with the CPU's tape for it. Immutable, and shared by every checkpoint that it can
/// serve. A GPU's tapes lie with the Engine, so that only the current executable holds its memory.
struct LoadedExecutable {
  Executable executable;
  CpuTape cpu_tape;
};

/// A model that is ready to run: the one of an Evaluator, or one of many in a Population.
struct Member {
  Model model;
  std::shared_ptr<const LoadedExecutable> loaded;
  Weights weights;  ///< Empty unless it was compiled for one checkpoint.

  [[nodiscard]] const Executable& executable() const { return loaded->executable; }
  [[nodiscard]] const Program& program() const { return executable().program; }
  /// A program of the executable, which it keeps alive.
  [[nodiscard]] std::shared_ptr<const Program> share(const Program& part) const {
    return {loaded, &part};
  }
  /// Adds this member's figures.
  void summarize(Summary& summary, Precision precision) const;
};

/// `options` has its precision filled in, here and below.
Member compile(const Model& model, const Options& options, const Request& request = {});

/// For any θ of `width` values, which is its whole or its short length.
Member compile_for_any_checkpoint(const Architecture& architecture, std::size_t width,
                                  const Options& options);

/// For the gradient of `objective`. Cross-entropy is taken of a classifier's logits.
Member compile_gradient(const Model& model, const Objective& objective,
                        const std::vector<bool>& frozen, const Options& options);

/// Binds a model to an executable of its architecture, unless it breaks its assumptions.
std::optional<Member> rebind(std::shared_ptr<const LoadedExecutable> loaded, const Model& model,
                             const Options& options);

}  // namespace dagmill
