#pragma once

// A plan with its bodies compiled, as far as all devices agree on them.

#include <optional>
#include <span>
#include <vector>

#include "host/compile/plan.hpp"
#include "host/compile/program.hpp"

namespace dagmill {

/// The graph of uniforms as a program. One row is one checkpoint.
struct UniformProgram {
  Program program;
  std::vector<std::uint32_t> parameters;  ///< The element of θ that is each input.
};

/// One position of a stage. Its parameters are the stage's θ, and then its uniforms.
struct Body {
  ScalarGraph graph;
  std::optional<UniformProgram> uniforms;
  Assumptions assumptions;
  /// For a stage that runs by row: the length of the θ that it reads in place. That is never bound.
  std::uint32_t in_place_parameters = 0;
  std::uint64_t edge_count = 0;  ///< Of the graph's live nodes.

  /// Makes a program of this body take its weights from the stage's θ and uniforms alone.
  void rebase(Program& program) const {
    for (Ref& ref : program.weight_refs) {
      if (ref.kind() == Ref::Kind::parameter) ref = ref + -std::int64_t{in_place_parameters};
    }
  }
};

struct Staged {
  Plan plan;
  std::vector<Body> bodies;  ///< By stage.

  [[nodiscard]] std::uint64_t edge_count() const {
    std::uint64_t edges = 0;
    for (std::size_t stage = 0; stage < bodies.size(); ++stage) {
      edges += bodies[stage].edge_count * plan.stages[stage].positions;
    }
    return edges;
  }
};

/// What is computed from one checkpoint. Each back end packs its tapes' weights from this and θ.
struct StageWeights {
  std::vector<double> derived;
  std::vector<std::vector<double>> uniforms;  ///< By stage.
  std::vector<std::size_t> nonzeros;          ///< In each stage's θ.
};

/// What a plan reads of one checkpoint.
struct PlanValues {
  std::span<const double> theta;
  std::span<const double> derived;

  /// A stage's own θ.
  [[nodiscard]] std::vector<double> of(const Stage& stage) const {
    std::size_t size = 0;
    for (const RefList run : stage.theta) size += run.size;
    std::vector<double> own;
    own.reserve(size);
    for (const RefList run : stage.theta) {
      const Ref first = Ref::from_bits(static_cast<std::uint32_t>(run.start));
      const std::span<const double> numbers = source(first).subspan(first.index(), run.size);
      own.insert(own.end(), numbers.begin(), numbers.end());
    }
    return own;
  }

  /// What the frame holds from `plan.fixed_address` on.
  template <typename T>
  [[nodiscard]] std::vector<T> fixed(const Plan& plan) const {
    std::vector<T> numbers;
    numbers.reserve(plan.fixed.size());
    for (const Ref ref : plan.fixed) {
      const bool is_constant = ref.kind() == Ref::Kind::constant;
      numbers.push_back(static_cast<T>((is_constant ? plan.constants : source(ref))[ref.index()]));
    }
    return numbers;
  }

 private:
  [[nodiscard]] std::span<const double> source(Ref ref) const {
    return ref.kind() == Ref::Kind::parameter ? theta : derived;
  }
};

}  // namespace dagmill
