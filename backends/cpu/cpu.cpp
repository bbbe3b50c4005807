#include "gnomon/backends/cpu/cpu.h"

#include <sched.h>

#include <atomic>
#include <charconv>
#include <cstdlib>
#include <fstream>

#include "gnomon/backends/cpu/commands.h"
#include "gnomon/backends/cpu/pool.h"

namespace gnomon::cpu {
namespace {

using Names = std::array<std::string_view, 3>;
constexpr Names tier_names{"auto", "interpreter", "llvm"};
constexpr Names isa_names{"baseline", "avx2", "avx512"};

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

template <class Enum>
Enum parse(std::string_view setting, const Names& names, std::string_view name) {
  const auto* found = std::ranges::find(names, name);
  if (found == names.end()) {
    throw ValueError(setting, " must be ", names[0], ", ", names[1], " or ", names[2], ", not ",
                     name);
  }
  return static_cast<Enum>(found - names.begin());
}

std::atomic<Tier>& tier_setting() {
  static std::atomic<Tier> setting = [] {
    const std::string_view name = environment("GNOMON_TIER");
    return name.empty() ? Tier::automatic : parse<Tier>("GNOMON_TIER", tier_names, name);
  }();
  return setting;
}

Isa widest_isa() {
  if (__builtin_cpu_supports("x86-64-v4")) return Isa::avx512;
  return __builtin_cpu_supports("x86-64-v3") ? Isa::avx2 : Isa::baseline;
}

// The number that `text` starts with, or 0.
int64_t leading_number(std::string_view text) {
  int64_t number = 0;
  std::from_chars(text.begin(), text.end(), number);
  return number;
}

int64_t allowed_cores() {
  cpu_set_t set;
  const int64_t cores = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : max_threads;
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::min(cores, (quota + period - 1) / period) : cores;
}

}  // namespace

const Device& device(bool compiles) {
  // A bad setting is reported here, before any work that must not fail depends on it.
  isa();
  tier();
  thread_count();
  static const CpuDevice tiered(true);
  static const CpuDevice interpreted(false);
  return compiles ? tiered : interpreted;
}

Tier tier() { return tier_setting().load(std::memory_order_relaxed); }
void set_tier(Tier tier) { tier_setting() = tier; }
Tier parse_tier(std::string_view name) { return parse<Tier>("the tier", tier_names, name); }
std::string_view name_of(Tier tier) { return tier_names.at(static_cast<size_t>(tier)); }
std::string_view name_of(Isa isa) { return isa_names.at(static_cast<size_t>(isa)); }

Isa isa() {
  static const Isa chosen = [] {
    const std::string_view name = environment("GNOMON_ISA");
    const Isa asked = name.empty() ? widest_isa() : parse<Isa>("GNOMON_ISA", isa_names, name);
    if (asked > widest_isa()) throw ValueError("GNOMON_ISA: this processor lacks ", name);
    return asked;
  }();
  return chosen;
}

int thread_count() {
  static const int count = [] {
    const std::string_view own = environment("GNOMON_NUM_THREADS");
    int64_t asked = leading_number(own.empty() ? environment("OMP_NUM_THREADS") : own);
    if (!own.empty() && asked < 1) {
      throw ValueError("GNOMON_NUM_THREADS must be a positive integer, not ", own);
    }
    if (asked < 1) asked = allowed_cores();
    return static_cast<int>(std::min<int64_t>(asked, max_threads));
  }();
  return count;
}

}  // namespace gnomon::cpu
