#pragma once

#include <filesystem>
#include <string>

#include "dagmill/model.hpp"

namespace dagmill {

struct DrawOptions {
  /// A graph with more inputs and nodes, or more edges, is drawn as a summary of its waves.
  std::size_t max_nodes = 200;
  std::size_t max_edges = 1500;
};

/// The graph from left to right by waves, with its inputs, outputs and activations. Where the model
/// has a checkpoint, an edge's colour is its weight's sign and its width the weight's size.
std::string to_svg(const Model& model, const DrawOptions& options = {});
/// The same picture for Graphviz to lay out.
std::string to_dot(const Model& model, const DrawOptions& options = {});

/// Writes `.svg`, or `.dot` or `.gv`, as the name says. The file appears whole or not at all.
void draw(const Model& model, const std::filesystem::path& path, const DrawOptions& options = {});

}  // namespace dagmill
