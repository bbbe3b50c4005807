// Which values share memory because one is a view of another.
#pragma once

#include "gnomon/linker/program.h"

namespace gnomon {

struct Alias {
  int root;              // The value that has the memory.
  bool whole = true;     // It is the root itself, apart from checks.
  bool repeats = false;  // Several of its elements may be one in memory.
};

std::vector<Alias> find_aliases(const Dag& dag);

// Whether a node can put this output over this input without spoiling its other operands.
bool can_overwrite(const Dag& dag, const std::vector<Alias>& aliases, int node, int output,
                   int input);

// Gives each result memory that it shares with no source, constant or other result, by copying
// where need be. Returns which updates are left as views, because their variables only take each
// other's values.
std::vector<bool> separate_results(Interface& interface);

}  // namespace gnomon
