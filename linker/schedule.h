// Ordering work by its dependencies.
#pragma once

#include <vector>

namespace gnomon {

// For each task, those that must come before it.
using Dependencies = std::vector<std::vector<int>>;

// Every task after its dependencies, depth first from each of `goals` in turn. That computes a
// value shortly before it is needed, and so keeps few alive.
std::vector<int> schedule(const Dependencies& dependencies, const std::vector<int>& goals);

// Whether each task depends on itself through others.
std::vector<bool> find_cycles(const Dependencies& dependencies);

}  // namespace gnomon
