#include "gnomon/backends/cpu/pool.h"

#include <immintrin.h>
#include <pthread.h>

#include <array>
#include <atomic>
#include <chrono>
#include <thread>

#include "gnomon/backends/cpu/cpu.h"

namespace gnomon::cpu {
namespace {

// Long enough to bridge the serial steps of a call and the gap between calls.
constexpr std::chrono::microseconds spin_time{300};

// Each thread starts on its own share of the parts, so that it meets the same data at every call,
// and then helps with the others'. The caller never waits for a thread that has not started.
class Pool {
 public:
  bool try_run(int parts, void (*work)(const void*, int), const void* context) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    if (threads_ == 0) start();
    work_ = work;
    context_ = context;
    for (int i = 0; i < threads_; ++i) {
      const auto [first, count] = piece(parts, threads_, i);
      shares_[i].next.store(static_cast<int>(first), std::memory_order_relaxed);
      shares_[i].end = static_cast<int>(first + count);
    }
    ++epoch_;
    if (sleepers_ > 0) epoch_.notify_all();
    drain(0);
    ++epoch_;
    for (int spins = 0; helpers_ > 0; ++spins) {
      if (spins < 4096) {
        _mm_pause();
      } else {
        std::this_thread::yield();
      }
    }
    busy_.store(false, std::memory_order_release);
    return true;
  }

 private:
  struct alignas(64) Share {
    std::atomic<int> next;
    int end = 0;
  };

  void start() {
    try {
      for (threads_ = 1; threads_ < thread_count(); ++threads_) {
        std::thread([this, me = threads_] { serve(me); }).detach();
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
    }
  }

  void drain(int me) {
    for (int i = 0; i < threads_; ++i) {
      Share& share = shares_[(me + i) % threads_];
      for (int part = share.next++; part < share.end; part = share.next++) work_(context_, part);
    }
  }

  uint32_t await_change(uint32_t seen) {
    const auto deadline = std::chrono::steady_clock::now() + spin_time;
    for (unsigned spins = 1; epoch_.load(std::memory_order_relaxed) == seen; ++spins) {
      _mm_pause();
      if (spins % 256 != 0 || std::chrono::steady_clock::now() < deadline) continue;
      ++sleepers_;
      epoch_.wait(seen);
      --sleepers_;
    }
    return epoch_;
  }

  [[noreturn]] void serve(int me) {
    pthread_setname_np(pthread_self(), "gnomon");
    for (uint32_t seen = 0;;) {
      seen = await_change(seen);
      if (seen % 2 == 0) continue;
      ++helpers_;
      if (epoch_ == seen) drain(me);
      --helpers_;
    }
  }

  std::array<Share, max_threads> shares_{};
  alignas(64) std::atomic<uint32_t> epoch_ = 0;  // Odd while there is a job to join.
  void (*work_)(const void*, int) = nullptr;
  const void* context_ = nullptr;
  int threads_ = 0;
  alignas(64) std::atomic<int> helpers_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> busy_ = false;
};

constinit Pool pool;

// Threads do not survive a fork, so the child starts again with none.
[[maybe_unused]] const int at_fork = pthread_atfork(nullptr, nullptr, [] { new (&pool) Pool; });

}  // namespace

void run_in_pool(int parts, void (*work)(const void*, int), const void* context) noexcept {
  if (pool.try_run(parts, work, context)) return;
  for (int part = 0; part < parts; ++part) work(context, part);
}

}  // namespace gnomon::cpu
