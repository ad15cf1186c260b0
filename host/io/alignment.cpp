// Puts the columns of a population's members into one order.

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "dagmill/population.hpp"
#include "dagmill/rows.hpp"
#include "host/graph/message.hpp"
#include "host/graph/operands.hpp"
#include "host/io/in_file.hpp"

namespace dagmill {
namespace {

using Description = Architecture::Description;
using Notice = std::function<void(std::string_view)>;
/// For each of the population's columns, the member's own.
using Order = std::vector<std::size_t>;

// Makes input `order[i]` input i. Each node keeps the order of its terms, and so its bits.
void reorder_inputs(Architecture::Data& data, const Order& order) {
  std::vector<std::uint32_t> places(order.size());
  for (std::uint32_t place = 0; place < order.size(); ++place) places[order[place]] = place;
  const auto moved = [&](Ref ref) {
    return ref.kind() == Ref::Kind::input ? Ref::input(places[ref.index()]) : ref;
  };

  // A run of inputs is no longer evenly spaced. Its list goes before the others, as the pool up to
  // a node's lists may name no later node.
  std::vector<Ref> pool;
  std::map<std::tuple<std::uint64_t, std::uint32_t, std::int32_t>, std::size_t> starts;
  std::vector<RefList*> pooled;
  for (Node& node : data.nodes) {
    node.bias = moved(node.bias);
    for (RefList* list : {&node.sources, &node.weights}) {
      const RefSpan refs(*list, data.pool);
      if (list->pooled()) {
        pooled.push_back(list);
      } else if (list->size > 0 && refs[0].kind() == Ref::Kind::input) {
        const auto [entry, is_new] =
            starts.try_emplace({list->start, list->size, list->stride}, pool.size());
        for (std::size_t i = 0; is_new && i < refs.size(); ++i) pool.push_back(moved(refs[i]));
        *list = {entry->second, list->size, RefList::kPooled};
      }
    }
  }
  for (RefList* list : pooled) list->start += pool.size();
  for (const Ref ref : data.pool) pool.push_back(moved(ref));
  data.pool = std::move(pool);
  for (TensorNode& node : data.tensor_nodes) {
    for (Tensor& operand : node.operands) {
      const bool has_no_inputs =
          operand.size() == 0 || (operand.is_strided() && operand.at(0).kind() != Ref::Kind::input);
      if (!has_no_inputs) operand = with_refs_replaced(operand, moved);
    }
  }
  for (Ref& output : data.outputs) output = moved(output);
  for (Ref& logit : data.logits) logit = moved(logit);
  for (std::uint32_t& input : data.description.integer_inputs) input = places[input];
  std::ranges::sort(data.description.integer_inputs);

  std::vector<std::string>& names = data.description.input_names;
  const std::vector<std::string> old_names = names;
  for (std::size_t place = 0; place < names.size(); ++place) names[place] = old_names[order[place]];
}

void reorder_outputs(Architecture::Data& data, const Order& order) {
  const std::vector<Ref> old_outputs = data.outputs;
  for (std::size_t place = 0; place < order.size(); ++place) {
    data.outputs[place] = old_outputs[order[place]];
  }
}

template <typename Edit>
void edit(Model& model, Edit edit_data) {
  Architecture::Data data = model.architecture().data();
  edit_data(data);
  const Architecture architecture(std::move(data));
  model = model.has_checkpoint() ? Model(architecture, model.checkpoint()) : Model(architecture);
}

const Description& description_of(const Model& model) { return model.architecture().description(); }

bool names_inputs(const Model& model) {
  return !description_of(model).input_names.empty() || !description_of(model).input_tensors.empty();
}

bool names_outputs(const Model& model) { return !description_of(model).output_tensors.empty(); }

// One tensor's name says nothing of the order of its elements.
bool names_each_input(const Model& model) {
  return description_of(model).input_names.size() > 1 ||
         description_of(model).input_tensors.size() > 1;
}

// The first member speaks for the population, so it refuses to round what any of them would.
void gather_integer_inputs(std::span<Model> members) {
  std::set<std::uint32_t> inputs;
  for (const Model& member : members) {
    const std::vector<std::uint32_t>& own = description_of(member).integer_inputs;
    inputs.insert(own.begin(), own.end());
  }
  if (inputs.size() == description_of(members[0]).integer_inputs.size()) return;
  edit(members[0], [&](Architecture::Data& data) {
    data.description.integer_inputs.assign(inputs.begin(), inputs.end());
  });
}

class Aligner {
 public:
  Aligner(std::span<Model> members, const Notice& notice) : members_(members), notice_(notice) {}

  void align_inputs() {
    auto leader = std::ranges::find_if(members_, names_each_input);
    if (leader == members_.end()) leader = std::ranges::find_if(members_, names_inputs);
    if (leader == members_.end()) return;
    const Description wanted = description_of(*leader);
    std::optional<RowSchema> schema;
    for (Model& member : members_) {
      const Description& own = description_of(member);
      if (!names_inputs(member)) continue;
      if (own.input_names == wanted.input_names && own.input_tensors == wanted.input_tensors) {
        continue;
      }
      if (!schema) schema = input_schema(leader->architecture());
      const auto order =
          match(*schema, input_schema(member.architecture()), "inputs", member, *leader);
      if (!order && names_each_input(member)) {
        tell(label(member), " shares no input's name with ", label(*leader),
             ", so it takes the columns in order");
      }
      if (!order || std::ranges::is_sorted(*order)) continue;
      edit(member, [&](Architecture::Data& data) {
        reorder_inputs(data, *order);
        lend_names(wanted, data.description);
      });
    }
    // The first member speaks for the population.
    if (names_each_input(*leader) && !names_inputs(members_[0])) {
      edit(members_[0], [&](Architecture::Data& data) { lend_names(wanted, data.description); });
    }
  }

  void align_outputs() {
    const auto leader = std::ranges::find_if(members_, names_outputs);
    if (leader == members_.end()) return tell_of_reordered_nodes();
    const std::vector<TensorInfo> wanted = description_of(*leader).output_tensors;
    for (Model& member : members_) {
      if (!names_outputs(member) || description_of(member).output_tensors == wanted) continue;
      const auto order = match(output_schema(leader->architecture()),
                               output_schema(member.architecture()), "outputs", member, *leader);
      if (!order || std::ranges::is_sorted(*order)) continue;
      edit(member, [&](Architecture::Data& data) {
        reorder_outputs(data, *order);
        data.description.output_tensors = wanted;
      });
    }
  }

 private:
  [[nodiscard]] std::string label(const Model& member) const {
    return concat("member ", &member - members_.data());
  }

  template <typename... Parts>
  void tell(const Parts&... parts) {
    if (notice_ && !std::exchange(has_told_, true)) notice_(concat(parts...));
  }

  [[nodiscard]] std::optional<Order> match(const RowSchema& wanted, const RowSchema& own,
                                           const char* side, const Model& member,
                                           const Model& leader) const {
    return io::in_file(
        concat("the ", side, " of ", label(member), " are not those of ", label(leader)),
        [&] { return match_columns(wanted, own.names); });
  }

  // Tensors carry the names, since a node may already have one of them.
  static void lend_names(const Description& from, Description& to) {
    to.input_tensors = from.input_tensors;
    if (!to.input_tensors.empty()) return;
    for (const std::string& name : from.input_names) to.input_tensors.push_back({name, {}});
  }

  // Which node goes to which output may itself have been evolved, so ids move no output.
  void tell_of_reordered_nodes() {
    if (!notice_) return;
    const std::vector<std::string> first = output_schema(members_[0].architecture()).names;
    const auto sorted = [](std::vector<std::string> names) {
      std::ranges::sort(names);
      return names;
    };
    for (const Model& member : members_) {
      const std::vector<std::string> own = output_schema(member.architecture()).names;
      if (own == first || sorted(own) != sorted(first)) continue;
      return tell(label(member), " lists the same output nodes as member 0 in another order, ",
                  "which it keeps. To match outputs by name, give them output_tensors");
    }
  }

  std::span<Model> members_;
  const Notice& notice_;
  bool has_told_ = false;
};

}  // namespace

std::vector<Model> align_members(std::vector<Model> members, const Notice& notice) {
  if (members.empty()) refuse("a population needs at least one member");
  for (const Model& member : members) {
    if (member.input_count() == members[0].input_count() &&
        member.output_count() == members[0].output_count()) {
      continue;
    }
    refuse("member ", &member - members.data(), " has ", member.input_count(), " inputs and ",
           member.output_count(), " outputs, but member 0 has ", members[0].input_count(), " and ",
           members[0].output_count());
  }
  Aligner(members, notice).align_inputs();
  Aligner(members, notice).align_outputs();
  gather_integer_inputs(members);
  return members;
}

}  // namespace dagmill
