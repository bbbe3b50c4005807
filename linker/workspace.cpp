#include "gnomon/linker/workspace.h"

namespace gnomon {
namespace {

constexpr size_t max_recordings = 8;

// Ends a call however it ends.
class Releaser {
 public:
  Releaser() = default;
  Releaser(const Releaser&) = delete;
  Releaser& operator=(const Releaser&) = delete;
  ~Releaser() {
    if (recording) recording->release();
  }

  Recording* recording = nullptr;
};

}  // namespace

Arrays Workspace::call(std::span<const Array> arguments, std::span<const Claim> claims,
                       Caller& caller) {
  // Old values are let go after the locks, since freeing one of Python's arrays can run any code.
  Releaser releaser;
  const Locks locks(claims, caller);
  bind(arguments, claims);
  Recording& active = recording();
  releaser.recording = &active;
  active.run(bindings_, arena_, caller);

  const Interface& interface = program_.interface;
  Arrays outputs;
  outputs.reserve(interface.output_count);
  for (int i = 0; i < interface.output_count; ++i) outputs.push_back(active.result(i));
  if (outputs.size() == interface.results.size()) return outputs;

  caller.will_commit();
  const CommitScope scope;
  active.commit();
  for (size_t r = outputs.size(); r < interface.results.size(); ++r) {
    claims[interface.results[r].target - interface.argument_count].storage->value =
        active.result(r);
  }
  return outputs;
}

void Workspace::bind(std::span<const Array> arguments, std::span<const Claim> claims) {
  bindings_.clear();
  bool writes_lent_memory = false;
  const auto add = [&](const Array& value, bool wants_to_write, bool is_argument) {
    const bool writable =
        wants_to_write && value.buffer()->may_write() && !value.may_overlap_itself();
    const bool is_lent = is_argument || value.buffer()->lent;
    bindings_.push_back({&value, writable, writable && is_lent && !is_argument});
    writes_lent_memory = writes_lent_memory || (writable && is_lent);
  };
  for (size_t i = 0; i < arguments.size(); ++i)
    add(arguments[i], program_.interface.sources[i].is_workspace, true);
  for (const Claim& claim : claims) add(claim.storage->value, claim.exclusive, false);
  if (!writes_lent_memory) return;
  // Copying back comes after every read of an argument, so only another variable is in its way.
  forbid_overlaps(0, &Binding::writable);
  forbid_overlaps(arguments.size(), &Binding::keeps_memory);
}

void Workspace::forbid_overlaps(size_t first, bool Binding::* permission) {
  extents_.clear();
  for (Binding& binding : std::span(bindings_).subspan(first)) {
    const auto [low, high] = binding.value->bounds();
    if (low != high) extents_.push_back({low, high, &binding});
  }
  std::ranges::sort(extents_, {}, &Extent::low);
  const Extent* furthest = nullptr;
  for (const Extent& extent : extents_) {
    if (furthest && extent.low < furthest->high)
      extent.binding->*permission = furthest->binding->*permission = false;
    if (!furthest || extent.high > furthest->high) furthest = &extent;
  }
}

Recording& Workspace::recording() {
  signature_.clear();
  for (const auto& [value, writable, keeps_memory] : bindings_) {
    signature_.push_back((writable ? 1 : 0) + (keeps_memory ? 2 : 0));
    for (int axis = 0; axis < value->rank(); ++axis) {
      signature_.push_back(value->extent(axis));
      signature_.push_back(value->stride(axis));
    }
  }
  const auto found =
      std::ranges::find_if(recordings_, [&](const auto& each) { return each.first == signature_; });
  if (found != recordings_.end()) {
    recordings_.splice(recordings_.begin(), recordings_, found);
  } else {
    if (recordings_.size() == max_recordings) recordings_.pop_back();
    recordings_.emplace_front(signature_, Recording(program_, device_, bindings_));
    arena_.reset();  // One large call must not hold its scratch for ever.
  }
  return recordings_.front().second;
}

std::unique_ptr<Workspace> WorkspacePool::take() {
  for (auto& slot : idle_) {
    if (!slot.load(std::memory_order_relaxed)) continue;
    if (Workspace* workspace = slot.exchange(nullptr)) return std::unique_ptr<Workspace>(workspace);
  }
  return nullptr;
}

void WorkspacePool::give_back(std::unique_ptr<Workspace> workspace) noexcept {
  for (auto& slot : idle_) {
    if (!workspace) return;
    workspace.reset(slot.exchange(workspace.release()));
  }
}

}  // namespace gnomon
