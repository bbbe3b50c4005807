// Where in the user's program a node was built.
#pragma once

#include <source_location>
#include <string>

#include "gnomon/types/error.h"

namespace gnomon {

struct Site {
  const char* file = nullptr;  // Lives as long as the process.
  int line = 0;

  // "model.py:31", or nothing where the place is not known.
  std::string str() const { return file ? std::string(file) + ':' + std::to_string(line) : ""; }
};

// Does the work, and says that any error in it was written at `site`.
template <class Work>
auto blaming(Site site, Work work) {
  try {
    return work();
  } catch (Error& error) {
    error.locate(site.str());
    throw;
  }
}

// While it lives, the nodes that this thread builds are attributed to one place: by default, the
// line that declares it.
class SiteScope {
 public:
  explicit SiteScope(std::source_location here = std::source_location::current())
      : SiteScope(Site{here.file_name(), static_cast<int>(here.line())}) {}
  explicit SiteScope(Site site);
  SiteScope(const SiteScope&) = delete;
  SiteScope& operator=(const SiteScope&) = delete;
  ~SiteScope();

  static Site current();

 private:
  Site outer_;
};

}  // namespace gnomon
