#include "host/compile/reschedule.hpp"

#include <algorithm>

#include "host/compile/pipeline.hpp"

namespace dagmill {
namespace {

// Undoes `schedule`: follows the waves, and notes which value each slot holds.
class Reader {
 public:
  explicit Reader(const Program& program) : program_(program), held_(program.slot_count) {
    graph_.input_count = program.input_count;
    graph_.constants = program.constants;
    for (std::uint32_t input = 0; input < program.input_count; ++input) {
      held_[input] = Ref::input(input);
    }
  }

  ScalarGraph read() && {
    for (const Group& group : program_.groups) {
      refs_.clear();
      for (const std::uint32_t slot : program_.sources_of(group)) refs_.push_back(held_[slot]);
      const RefList sources = lists_.intern(refs_, graph_.pool);
      for (std::uint32_t n = 0; n < program_.kinds[group.kind].width; ++n) {
        held_[program_.targets[group.first_node + n]] = Ref::value(group.first_node + n);
        graph_.nodes.push_back(read_node(group, n, sources));
      }
    }
    for (const std::uint32_t slot : program_.outputs) graph_.outputs.push_back(held_[slot]);
    return std::move(graph_);
  }

 private:
  ScalarNode read_node(const Group& group, std::uint32_t n, RefList sources) {
    const Op op = program_.kinds[group.kind].op;
    refs_.clear();
    for (std::uint32_t edge = 0; takes_weights(op) && edge < group.fan_in; ++edge) {
      refs_.push_back(program_.weight_ref(group, n, edge));
    }
    return {.sources = sources,
            .weights = lists_.intern(refs_, graph_.pool),
            .bias = program_.field_ref(NodeField::bias, group.first_node + n),
            .op = op,
            .epilogue = program_.epilogue(group, n)};
  }

  const Program& program_;
  ScalarGraph graph_;
  std::vector<Ref> held_;  // By slot.
  ListInterner lists_;
  std::vector<Ref> refs_;
};

}  // namespace

Program reschedule(const Program& program, ScheduleGoal goal) {
  int width = 1;
  for (const Kind& kind : program.kinds) width = std::max<int>(width, kind.width);
  return schedule(Reader(program).read(), {.group_width = width, .goal = goal});
}

}  // namespace dagmill
