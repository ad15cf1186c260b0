#include "host/codegen/order.hpp"

#include <algorithm>
#include <deque>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "host/codegen/trace.hpp"

namespace dagmill::codegen {
namespace {

using Block = std::span<const Group>;

// Cuts a wave into blocks of about equally many nodes, and at most `most_nodes`.
std::vector<Block> blocks_of(const Program& program, std::uint32_t wave, std::uint32_t most_nodes) {
  std::vector<Block> blocks;
  std::uint32_t nodes_left = program.waves[wave + 1].first_node - program.waves[wave].first_node;
  for (Block rest = program.groups_of(wave); !rest.empty();) {
    const std::uint32_t share = nodes_left / ((nodes_left + most_nodes - 1) / most_nodes);
    std::size_t count = 0;
    std::uint32_t nodes = 0;
    for (; nodes < share && nodes + program.kinds[rest[count].kind].width <= most_nodes; ++count) {
      nodes += program.kinds[rest[count].kind].width;
    }
    blocks.push_back(rest.first(count));
    rest = rest.subspan(count);
    nodes_left -= nodes;
  }
  return blocks;
}

// One fetch of a slot, and the groups of the block that take it as their next source.
struct Fetch {
  std::uint32_t slot;
  std::vector<std::uint32_t> readers;
};

// Merges the source lists of a block's sums. Each keeps its order, since that makes the bits. A
// slot is fetched when all that will read it are waiting for it or, where the orders disagree and
// no slot is, for those that are: it is then fetched again later.
std::vector<Fetch> merge_sources(const Program& program, Block block) {
  struct Demand {
    std::size_t reads_left = 0;
    std::vector<std::uint32_t> waiting;
  };
  std::unordered_map<std::uint32_t, Demand> demands;
  std::vector<std::span<const std::uint32_t>> unread(block.size());
  for (std::size_t i = 0; i < block.size(); ++i) {
    if (program.kinds[block[i].kind].op == Op::sum) unread[i] = program.sources_of(block[i]);
    for (const std::uint32_t slot : unread[i]) ++demands[slot].reads_left;
  }
  std::deque<std::uint32_t> ready;
  const auto wait = [&](std::uint32_t reader) {
    if (unread[reader].empty()) return;
    Demand& demand = demands[unread[reader].front()];
    demand.waiting.push_back(reader);
    if (demand.waiting.size() == demand.reads_left) ready.push_back(unread[reader].front());
  };
  for (std::uint32_t reader = 0; reader < block.size(); ++reader) wait(reader);

  std::vector<Fetch> fetches;
  while (true) {
    if (ready.empty()) {
      const auto longest = std::ranges::max(unread, {}, std::ranges::size);
      if (longest.empty()) return fetches;
      ready.push_back(longest.front());
    }
    Demand& demand = demands[ready.front()];
    const Fetch& fetch =
        fetches.emplace_back(Fetch{ready.front(), std::exchange(demand.waiting, {})});
    ready.pop_front();
    demand.reads_left -= fetch.readers.size();
    for (const std::uint32_t reader : fetch.readers) {
      unread[reader] = unread[reader].subspan(1);
      wait(reader);
    }
  }
}

// Traces a block. `read(slot)` gives a source, and `write(slot, value)` takes a result.
template <typename Read, typename Write>
void trace_block(const Program& program, Block block, std::size_t reads_ahead, Tracer& tracer,
                 Read read, Write write) {
  std::vector<std::array<Value, kMaxWidth>> sums(block.size());
  std::vector<std::uint32_t> edges_done(block.size());
  const auto each_node = [&](std::size_t i, auto visit) {
    for (std::uint32_t n = 0; n < program.kinds[block[i].kind].width; ++n) visit(n, sums[i][n]);
  };
  const auto finish = [&](std::size_t i) {
    each_node(i, [&](std::uint32_t n, Value sum) {
      write(program.targets[block[i].first_node + n], tracer.finish(block[i], n, sum));
    });
  };
  const auto start = [&](std::size_t i) {
    each_node(i, [&](std::uint32_t n, Value& sum) { sum = tracer.bias(block[i].first_node + n); });
  };

  for (std::size_t i = 0; i < block.size(); ++i) {
    if (program.kinds[block[i].kind].op != Op::sum) {
      sums[i][0] = tracer.combine(block[i], read);
      finish(i);
    } else if (block[i].fan_in == 0) {
      start(i);
      finish(i);
    }
  }

  const std::vector<Fetch> fetches = merge_sources(program, block);
  std::vector<Value> sources;
  for (std::size_t next = 0; next < fetches.size(); ++next) {
    while (sources.size() < std::min(fetches.size(), next + 1 + reads_ahead)) {
      sources.push_back(read(fetches[sources.size()].slot));
    }
    for (const std::uint32_t i : fetches[next].readers) {
      if (edges_done[i] == 0) start(i);
      each_node(i, [&](std::uint32_t n, Value& sum) {
        sum = tracer.add_edge(block[i], n, edges_done[i], sources[next], sum);
      });
      if (++edges_done[i] == block[i].fan_in) finish(i);
    }
  }
}

}  // namespace

Routine order_whole(const Program& program) {
  // Enough independent sums to fill a pipeline. More would only start their lives earlier.
  constexpr std::uint32_t kBlockNodes = 8;
  Routine routine{.input_count = program.input_count};
  Tracer tracer(program, routine);
  std::vector<Value> held(program.slot_count);
  std::iota(held.begin(), held.begin() + program.input_count, 0);
  for (std::uint32_t wave = 0; wave < program.wave_count(); ++wave) {
    for (const Block block : blocks_of(program, wave, kBlockNodes)) {
      trace_block(
          program, block, 0, tracer, [&](std::uint32_t slot) { return held[slot]; },
          [&](std::uint32_t slot, Value value) { held[slot] = value; });
    }
  }
  for (const std::uint32_t slot : program.outputs) routine.outputs.push_back(held[slot]);
  return routine;
}

std::vector<Routine> order_wave(const Program& program, std::uint32_t wave, RegisterBudget budget) {
  std::vector<Routine> routines;
  for (const Block block : blocks_of(program, wave, budget.sums)) {
    Routine& routine = routines.emplace_back();
    Tracer tracer(program, routine);
    trace_block(
        program, block, budget.loads_ahead, tracer,
        [&](std::uint32_t slot) { return routine.add({Opcode::load, slot}); },
        [&](std::uint32_t slot, Value value) { routine.add({Opcode::store, slot, {value}}); });
  }
  return routines;
}

std::size_t count_loads(const Program& program, RegisterBudget budget) {
  std::size_t loads = 0;
  std::vector<const Group*> loaded_for(program.slot_count);
  for (std::uint32_t wave = 0; wave < program.wave_count(); ++wave) {
    for (const Block block : blocks_of(program, wave, budget.sums)) {
      for (const Group& group : block) {
        for (const std::uint32_t slot : program.sources_of(group)) {
          loads += std::exchange(loaded_for[slot], block.data()) != block.data() ? 1 : 0;
        }
      }
    }
  }
  return loads;
}

}  // namespace dagmill::codegen
