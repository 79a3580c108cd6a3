#include "cache/remote_cache.h"

#include <spdlog/spdlog.h>

#include "util/files.h"

namespace wheelmill {
namespace {

constexpr int kFailuresBeforeRest = 3;
constexpr std::chrono::minutes kRest{5};
constexpr std::chrono::seconds kPatience{5};

}  // namespace

HttpRequest RemoteCache::request_for(const std::string& key) const {
  const auto* slash = options_.url.ends_with('/') ? "" : "/";
  return {fmt::format("{}{}{}/{}", options_.url, slash, key.substr(0, 2), key), options_.token,
          kPatience};
}

bool RemoteCache::get(const std::string& key, const fs::path& entry) {
  if (is_resting(reading_)) return false;
  AtomicFile file(entry);
  const auto result =
      http_get(request_for(key), [&](std::string_view bytes) { file.write(bytes); });
  note(reading_, "read", result.is_missing() ? "" : result.problem);
  if (result.ok()) file.commit();
  return result.ok();
}

void RemoteCache::put(const std::string& key, const fs::path& entry) {
  if (options_.read_only || is_resting(reading_) || is_resting(writing_)) return;
  note(writing_, "written", http_put(request_for(key), entry).problem);
}

bool RemoteCache::is_resting(const Health& health) {
  const std::lock_guard lock(mutex_);
  return Clock::now() < health.rests_until;
}

void RemoteCache::note(Health& health, std::string_view action, const std::string& problem) {
  const std::lock_guard lock(mutex_);
  health.failures = problem.empty() ? 0 : health.failures + 1;
  if (health.failures >= kFailuresBeforeRest) health.rests_until = Clock::now() + kRest;
  if (health.failures == 1) {
    spdlog::warn("the remote cache {} cannot be {} ({}); the build goes on without it",
                 without_secrets(options_.url), action, problem);
  }
}

}  // namespace wheelmill
