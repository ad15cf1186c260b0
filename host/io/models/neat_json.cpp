#include "host/io/models/neat_json.hpp"

#include <unordered_set>
#include <utility>

namespace dagmill::io {
namespace {

template <typename T>
T required(const JsonReader& json, std::optional<T>& value, const char* owner, const char* key) {
  if (!value) json.fail("the ", owner, " that ends here has no '", key, "'");
  return std::move(*value);
}

JsonReader member(const JsonReader& json, std::string_view key) {
  const std::optional<JsonReader> found = json.find({key});
  if (!found) refuse("this neat-python export has no '", key, "'");
  return *found;
}

// These come first, because they decide what the rest of the file means.
void check_kind(const JsonReader& json) {
  if (const std::string type = member(json, "network_type").string(); type != "feedforward") {
    refuse("the network_type is '", type, "'. Only feed-forward networks can be evaluated; ",
           "evolve with feed_forward = True and export a FeedForwardNetwork");
  }
  if (const std::string version = member(json, "format_version").string();
      version.substr(0, version.find('.')) != "1") {
    refuse("the format_version is '", version, "', and this release of dagmill reads only ",
           "version 1 of neat-python's format");
  }
}

struct FunctionName {
  std::string name;
  bool is_custom = false;
};

FunctionName read_function(JsonReader& json) {
  std::optional<std::string> name;
  bool is_custom = false;
  json.object([&](std::string_view key) {
    if (key == "name") {
      name = json.string();
    } else if (key == "custom") {
      is_custom = json.boolean();
    } else {
      json.skip();
    }
  });
  return {required(json, name, "function", "name"), is_custom};
}

// A user's function may be exported under a built-in name, so the flag is what counts.
std::string built_in(const JsonReader& json, std::optional<FunctionName>& function,
                     std::int64_t node, const char* role) {
  auto [name, is_custom] = required(json, function, "node", role);
  if (is_custom) {
    json.fail("node ", node, " has the custom ", role, " '", name, "', whose code is not in the ",
              "file. Write the network as an architecture, with an expression for this function");
  }
  return std::move(name);
}

void read_node(JsonReader& json, const std::unordered_set<std::int64_t>& inputs,
               NeatGenome& genome) {
  std::optional<std::int64_t> id;
  std::optional<FunctionName> activation;
  std::optional<FunctionName> aggregation;
  std::optional<double> bias;
  std::optional<double> response;
  json.object([&](std::string_view key) {
    if (key == "id") {
      id = json.integer();
    } else if (key == "activation") {
      activation = read_function(json);
    } else if (key == "aggregation") {
      aggregation = read_function(json);
    } else if (key == "bias") {
      bias = json.number();
    } else if (key == "response") {
      response = json.number();
    } else {
      json.skip();
    }
  });
  const std::int64_t key = required(json, id, "node", "id");
  if (inputs.contains(key)) return;
  genome.nodes.push_back({key, built_in(json, activation, key, "activation"),
                          built_in(json, aggregation, key, "aggregation"),
                          required(json, bias, "node", "bias"),
                          required(json, response, "node", "response")});
}

void read_link(JsonReader& json, NeatGenome& genome) {
  std::optional<std::int64_t> from;
  std::optional<std::int64_t> to;
  std::optional<double> weight;
  bool is_enabled = true;
  json.object([&](std::string_view key) {
    if (key == "from") {
      from = json.integer();
    } else if (key == "to") {
      to = json.integer();
    } else if (key == "weight") {
      weight = json.number();
    } else if (key == "enabled") {
      is_enabled = json.boolean();
    } else {
      json.skip();
    }
  });
  if (!is_enabled) return;
  genome.links.push_back({required(json, from, "connection", "from"),
                          required(json, to, "connection", "to"),
                          required(json, weight, "connection", "weight")});
}

std::vector<std::int64_t> read_keys(JsonReader json) {
  std::vector<std::int64_t> keys;
  json.list([&] { keys.push_back(json.integer()); });
  return keys;
}

// Values of any type are kept, as their JSON text.
void read_free_metadata(JsonReader& json, Metadata& metadata) {
  json.object([&](const std::string& key) {
    const bool is_string = json.peek() == JsonReader::Type::string;
    metadata[key] = is_string ? json.string() : std::string(json.skip());
  });
}

}  // namespace

NeatGenome read_neat_export(JsonReader json) {
  check_kind(json);
  NeatGenome genome;
  const JsonReader topology = member(json, "topology");
  genome.input_keys = read_keys(member(topology, "input_keys"));
  genome.output_keys = read_keys(member(topology, "output_keys"));
  const std::unordered_set inputs(genome.input_keys.begin(), genome.input_keys.end());

  bool has_nodes = false;
  bool has_links = false;
  json.object([&](std::string_view key) {
    const auto read_once = [&](bool& seen, auto read_element) {
      if (std::exchange(seen, true)) json.fail("the key '", key, "' is repeated");
      json.list(read_element);
    };
    if (key == "nodes") {
      read_once(has_nodes, [&] { read_node(json, inputs, genome); });
    } else if (key == "connections") {
      read_once(has_links, [&] { read_link(json, genome); });
    } else if (key == "metadata" && json.peek() == JsonReader::Type::object) {
      read_free_metadata(json, genome.metadata);
    } else {
      json.skip();
    }
  });
  json.finish();
  if (!has_nodes || !has_links) {
    refuse("this neat-python export has no '", has_nodes ? "connections" : "nodes", "'");
  }
  return genome;
}

}  // namespace dagmill::io
