#include "gnomon/linker/schedule.h"

#include <boost/graph/compressed_sparse_row_graph.hpp>
#include <boost/graph/strong_components.hpp>
#include <boost/graph/topological_sort.hpp>

namespace gnomon {
namespace {

using Graph = boost::compressed_sparse_row_graph<boost::directedS>;

// Vertex 0, where Boost's searches begin, leads to the goals. Task i is vertex i + 1.
Graph graph_of(const Dependencies& dependencies, const std::vector<int>& goals) {
  std::vector<std::pair<size_t, size_t>> edges;
  edges.reserve(goals.size() + 2 * dependencies.size());
  for (const int goal : goals) edges.emplace_back(0, goal + 1);
  for (size_t task = 0; task < dependencies.size(); ++task) {
    for (const int earlier : dependencies[task]) edges.emplace_back(task + 1, earlier + 1);
  }
  return {boost::edges_are_sorted, edges.begin(), edges.end(), dependencies.size() + 1};
}

}  // namespace

std::vector<int> schedule(const Dependencies& dependencies, const std::vector<int>& goals) {
  std::vector<size_t> finished;
  const Graph graph = graph_of(dependencies, goals);
  boost::topological_sort(graph, std::back_inserter(finished));
  std::vector<int> order;
  for (const size_t vertex : finished) {
    if (vertex > 0) order.push_back(static_cast<int>(vertex - 1));
  }
  return order;
}

std::vector<bool> find_cycles(const Dependencies& dependencies) {
  const Graph graph = graph_of(dependencies, {});
  std::vector<size_t> component(num_vertices(graph));
  const auto components =
      boost::make_iterator_property_map(component.begin(), get(boost::vertex_index, graph));
  std::vector<int> sizes(boost::strong_components(graph, components));
  for (const size_t each : component) ++sizes[each];
  std::vector<bool> cyclic(dependencies.size());
  for (size_t task = 0; task < cyclic.size(); ++task) cyclic[task] = sizes[component[task + 1]] > 1;
  return cyclic;
}

}  // namespace gnomon
