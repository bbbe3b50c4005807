#include "gnomon/shared/storage.h"

#include <pthread.h>

#include <thread>

namespace gnomon {
namespace {

// A lock is one word: the readers, a writer, a waiting writer, and the number of forks that the
// process had been through when it was written. A word from an older generation counts as free.
constexpr uint64_t writing = uint64_t{1} << 30U;
constexpr uint64_t wanted = uint64_t{1} << 31U;
constexpr uint64_t holders = wanted - 1;
constexpr uint64_t one_generation = uint64_t{1} << 32U;

constinit std::atomic<uint64_t> generation = 0;
constinit std::atomic<uint64_t> serials = 0;
constinit std::atomic<int> commits = 0;
constinit std::atomic<int> forks = 0;
constinit thread_local const Locks* innermost = nullptr;

[[maybe_unused]] const int at_fork = pthread_atfork(
    [] {
      ++forks;
      while (commits > 0) std::this_thread::yield();
    },
    [] { --forks; },
    [] {
      forks = 0;
      commits = 0;
      generation += one_generation;
    });

// New readers give way to a waiting writer, so that a stream of them cannot starve it.
void acquire(std::atomic<uint64_t>& lock, bool exclusive, uint64_t now, Caller& caller) {
  for (uint64_t seen = lock.load(std::memory_order_relaxed);;) {
    const uint64_t state = seen >= now ? seen : now;
    if ((state & (exclusive ? holders : writing | wanted)) == 0) {
      if (lock.compare_exchange_weak(seen, exclusive ? now | writing : state + 1)) return;
    } else if (!exclusive || lock.compare_exchange_weak(seen, state | wanted)) {
      caller.will_block();
      lock.wait(exclusive ? state | wanted : state);
      seen = lock.load();
    }
  }
}

}  // namespace

Storage::Storage(Array initial) : value(std::move(initial)), serial_(serials++) {}

Locks::Locks(std::span<const Claim> claims, Caller& caller)
    : claims_(claims), outer_(innermost), generation_(generation) {
  for (const Claim& claim : outer_ ? claims : claims.first(0)) {
    const Claim* held = held_outside(claim.storage);
    if (held && claim.exclusive && !held->exclusive) {
      throw ValueError("a shared variable cannot be written from inside a call that reads it");
    }
  }
  for (const Claim& claim : claims) {
    if (!held_outside(claim.storage))
      acquire(claim.storage->lock_, claim.exclusive, generation_, caller);
  }
  innermost = this;
}

Locks::~Locks() {
  innermost = outer_;
  if (generation_ != generation) return;
  for (const Claim& claim : claims_) {
    if (held_outside(claim.storage)) continue;
    claim.storage->lock_ -= claim.exclusive ? writing : 1;
    claim.storage->lock_.notify_all();
  }
}

const Claim* Locks::held_outside(const Storage* storage) const {
  const Claim* outermost = nullptr;
  for (const Locks* locks = outer_; locks; locks = locks->outer_) {
    const auto found = std::ranges::find(locks->claims_, storage, &Claim::storage);
    if (found != locks->claims_.end()) outermost = &*found;
  }
  return outermost;
}

CommitScope::CommitScope() noexcept {
  for (++commits; forks > 0; ++commits) {
    --commits;
    while (forks > 0) std::this_thread::yield();
  }
}

CommitScope::~CommitScope() { --commits; }

}  // namespace gnomon
