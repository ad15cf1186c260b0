#include "host/runtime/cuda/stage_tape.hpp"

#include <algorithm>
#include <numeric>

#include "host/compile/chains.hpp"
#include "host/compile/pipeline.hpp"

namespace dagmill::cuda {
namespace {

// Gives a program's values new slots, which they hold only from the step that makes or loads them
// to the step that last reads or stores them. Values are numbered as `value_index` does.
class PortWriter {
 public:
  PortWriter(Program program, const Stage& stage, std::span<const Path> paths,
             std::span<const std::uint32_t> path_starts)
      : program_(std::move(program)),
        stage_(stage),
        paths_(paths),
        path_starts_(path_starts),
        steps_(step_count(program_.wave_count())),
        lives_(std::size_t{program_.input_count} + program_.node_count) {}

  StageTape write() && {
    follow_values();
    hand_slots_on();
    for (std::uint32_t value = 0; value < lives_.size(); ++value) {
      if (lives_[value].first == kNever) continue;
      steps_[lives_[value].first].born.push_back(value);
      if (!lives_[value].has_heir) steps_[lives_[value].last].dying.push_back(value);
    }
    program_.slot_count = 0;
    for (const Step& step : steps_) add_step(step);
    mark_step();

    for (const Group& group : program_.groups) {
      for (std::uint32_t edge = group.sources; edge < group.sources + group.fan_in; ++edge) {
        program_.sources[edge] = lives_[sources_[edge]].slot;
      }
    }
    for (std::uint32_t node = 0; node < program_.node_count; ++node) {
      program_.targets[node] = lives_[program_.input_count + node].slot;
    }
    program_.input_count = 0;
    program_.outputs.clear();
    return {Tape(std::make_shared<const Program>(std::move(program_))), std::move(ports_)};
  }

 private:
  static constexpr std::uint32_t kNever = ~std::uint32_t{0};

  struct Life {
    std::uint32_t first = kNever;
    std::uint32_t last = 0;
    std::uint32_t slot = 0;
    std::uint32_t uses = 0;
    std::uint32_t inherits_from = kNever;
    bool has_heir = false;
  };
  struct Step {
    std::vector<std::uint32_t> born;  // Inputs come first.
    std::vector<std::uint32_t> dying;
    std::vector<std::uint32_t> outputs;
  };

  // An input comes a step ahead of its first use.
  void use(std::uint32_t value, std::uint32_t step) {
    Life& life = lives_[value];
    life.first = std::min(life.first, step - 1);
    life.last = std::max(life.last, step);
    ++life.uses;
  }

  void follow_values() {
    std::vector<std::uint32_t> held(program_.slot_count);
    std::iota(held.begin(), held.end(), 0);
    sources_.resize(program_.sources.size());
    for (std::uint32_t step = 1; step <= program_.wave_count(); ++step) {
      for (const Group& group : program_.groups_of(step - 1)) {
        for (std::uint32_t edge = group.sources; edge < group.sources + group.fan_in; ++edge) {
          use(sources_[edge] = held[program_.sources[edge]], step);
        }
        for (std::uint32_t n = 0; n < program_.kinds[group.kind].width; ++n) {
          const std::uint32_t value = program_.input_count + group.first_node + n;
          held[program_.targets[group.first_node + n]] = value;
          lives_[value] = {step, step};
        }
      }
    }
    for (std::uint32_t output = 0; std::uint32_t& slot_then_value : program_.outputs) {
      const std::uint32_t value = slot_then_value = held[slot_then_value];
      const std::uint32_t step = lives_[value].first == kNever ? 1 : lives_[value].first + 1;
      use(value, step);
      steps_[step].outputs.push_back(output++);
    }
  }

  // A node on its own may overwrite a source that nothing else reads, as a link of a chain does.
  void hand_slots_on() {
    for (const Group& group : program_.groups) {
      if (program_.kinds[group.kind].width > 1 || group.fan_in == 0) continue;
      const std::uint32_t source = sources_[group.sources];
      if (lives_[source].uses > 1) continue;
      lives_[source].has_heir = true;
      lives_[program_.input_count + group.first_node].inherits_from = source;
    }
  }

  std::uint32_t slot_for(const Life& life) {
    if (life.inherits_from != kNever) return lives_[life.inherits_from].slot;
    if (free_slots_.empty()) return program_.slot_count++;
    const std::uint32_t slot = free_slots_.back();
    free_slots_.pop_back();
    return slot;
  }

  void mark_step() {
    ports_.steps.push_back({static_cast<std::uint32_t>(ports_.loads.size()),
                            static_cast<std::uint32_t>(ports_.stores.size())});
  }

  void add_step(const Step& step) {
    mark_step();
    std::vector<std::uint32_t> inputs;
    for (const std::uint32_t value : step.born) {
      lives_[value].slot = slot_for(lives_[value]);
      if (value < program_.input_count) inputs.push_back(value);
    }
    add_loads(std::move(inputs));
    for (const std::uint32_t output : step.outputs) {
      ports_.stores.push_back({lives_[program_.outputs[output]].slot,
                               stage_.output_address + output * stage_.output_stride});
    }
    for (const std::uint32_t value : step.dying) free_slots_.push_back(lives_[value].slot);
  }

  // The taps of a window read nearly the same numbers, so their loads end up as neighbours.
  void add_loads(std::vector<std::uint32_t> inputs) {
    const auto path_of = [&](std::uint32_t input) { return stage_.inputs[input].path; };
    std::ranges::stable_sort(inputs, {}, path_of);
    const std::size_t first_load = ports_.loads.size();
    for (std::size_t next = 0; next < inputs.size(); ++next) {
      const std::uint32_t path = path_of(inputs[next]);
      Load& load = ports_.loads.emplace_back(
          Load{.path = path_starts_[path], .pads_with_lowest = paths_[path].pads_with_lowest});
      for (int i = 0; i < Load::kInputs; ++i) {
        if (i > 0 && next + 1 < inputs.size() && path_of(inputs[next + 1]) == path) ++next;
        load.addresses[i] = stage_.inputs[inputs[next]].address;
        load.slots[i] = lives_[inputs[next]].slot;
      }
    }
    std::ranges::stable_sort(std::span(ports_.loads).subspan(first_load), {},
                             [](const Load& load) { return load.addresses[0]; });
  }

  Program program_;
  const Stage& stage_;
  std::span<const Path> paths_;
  std::span<const std::uint32_t> path_starts_;
  std::vector<Step> steps_;
  std::vector<Life> lives_;             // By value.
  std::vector<std::uint32_t> sources_;  // The value behind each of the program's.
  std::vector<std::uint32_t> free_slots_;
  Ports ports_;
};

}  // namespace

void StageTape::place(Upload& upload, const std::int32_t* offsets) {
  tape.place(upload);
  view = {upload.place(ports.steps), upload.place(ports.loads), upload.place(ports.stores),
          offsets};
}

std::size_t StageTape::step_threads(std::uint32_t step, const Launch& launch,
                                    std::size_t value_bytes) const {
  const StageStep first = ports.steps[step];
  const StageStep end = ports.steps[step + 1];
  const std::size_t records =
      std::max(end.first_load - first.first_load,
               (end.first_store - first.first_store + Load::kInputs - 1) / Load::kInputs);
  std::size_t items = 0;
  if (const std::vector<Wave>& waves = tape.program->waves; step > 0 && step < waves.size()) {
    items = takes_nodes(launch.form) ? waves[step].first_node - waves[step - 1].first_node
                                     : tape.wave_items(step - 1);
  }
  return std::max(records * std::min<std::size_t>(launch.tile_bytes / value_bytes, kWarp),
                  items * launch.tile_bytes / kPackBytes);
}

std::vector<StageTape> make_stage_tapes(const Stage& stage, const Body& body,
                                        std::span<const Path> paths,
                                        std::span<const std::uint32_t> path_starts, int group_width,
                                        const Card& card) {
  const auto lay_out = [&](ScalarGraph graph, ScheduleGoal goal) {
    Program program = schedule(std::move(graph), {.group_width = group_width,
                                                  .in_place_parameters = body.in_place_parameters,
                                                  .goal = goal,
                                                  .needs_grids = body.in_place_parameters > 0});
    body.rebase(program);
    return PortWriter(std::move(program), stage, paths, path_starts).write();
  };
  std::vector<StageTape> tapes;
  tapes.push_back(lay_out(body.graph, {.fewest_waves = true}));
  const Program& program = *tapes[0].tape.program;
  const auto fitting = static_cast<std::uint32_t>(card.block_shared_bytes / kBandBytes);
  if (program.slot_count <= fitting) return tapes;

  const auto add_if_it_fits = [&](StageTape narrow) {
    const std::uint32_t slots = narrow.tape.program->slot_count;
    if (slots <= fitting) tapes.push_back(std::move(narrow));
    return slots <= fitting;
  };
  if (stage.weight_stride) {
    add_if_it_fits(lay_out(body.graph, {}));  // The heads take turns.
  } else if (2 * program.grouped_edge_count < program.edge_count) {
    // Links share no sources, so groups stay whole. The rest of the body may need room too.
    for (const std::uint32_t room : {fitting, fitting / 8 * 7, fitting / 4 * 3}) {
      std::optional<ScalarGraph> chained = chain_sums(body.graph, room);
      if (!chained || add_if_it_fits(lay_out(std::move(*chained), {.fewest_waves = true}))) break;
    }
  }
  return tapes;
}

}  // namespace dagmill::cuda
