#include "gnomon/graph/site.h"

#include <utility>

namespace gnomon {
namespace {

thread_local Site innermost;

}  // namespace

SiteScope::SiteScope(Site site) : outer_(std::exchange(innermost, site)) {}
SiteScope::~SiteScope() { innermost = outer_; }
Site SiteScope::current() { return innermost; }

}  // namespace gnomon
