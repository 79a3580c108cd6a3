#include "governor/history.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "util/error.h"
#include "util/files.h"
#include "util/json.h"

namespace wheelmill {
namespace {

constexpr int kFormat = 1;

Cost first_guess(const std::string& tool) {
  if (tool == "cicc" || tool == "nvcc") return {1536 * kMiB, Seconds(60)};
  if (tool == "c++" || tool == "ptxas") return {kGiB, Seconds(20)};
  if (tool == "cudafe++" || tool == "link") return {512 * kMiB, Seconds(5)};
  return {128 * kMiB, Seconds(1)};
}

}  // namespace

History::History(fs::path file) : file_(std::move(file)), costs_(load(file_)) {}

History::Costs History::load(const fs::path& file) {
  Costs costs;
  try {
    read_versioned_json(file, kFormat, "", [&](const Json& json) {
      for (const auto& step : json.at("steps")) {
        const auto text = [&](const char* key) { return step.at(key).get<std::string>(); };
        costs[{text("project"), text("tool")}][text("subject")] = {
            step.at("peak").get<Bytes>(), Seconds(step.at("seconds").get<double>())};
      }
    });
  } catch (const Error& error) {
    spdlog::debug("no history: {}", error.what());
  }
  return costs;
}

Cost History::expect(const JobName& job) const {
  const auto kin = costs_.find({job.project, job.tool});
  if (kin == costs_.end()) return first_guess(job.tool);
  if (const auto own = kin->second.find(job.subject); own != kin->second.end()) return own->second;
  Cost worst;
  for (const auto& [subject, cost] : kin->second) {
    worst = {std::max(worst.peak, cost.peak), std::max(worst.time, cost.time)};
  }
  return worst;
}

void History::record(const JobName& job, const Cost& cost) {
  costs_[{job.project, job.tool}][job.subject] = cost;
  recorded_[{job.project, job.tool}][job.subject] = cost;
}

void History::save() const {
  if (recorded_.empty()) return;
  auto merged = load(file_);
  for (const auto& [kind, costs] : recorded_) {
    for (const auto& [subject, cost] : costs) merged[kind][subject] = cost;
  }
  auto steps = Json::array();
  for (const auto& [kind, costs] : merged) {
    for (const auto& [subject, cost] : costs) {
      steps.push_back({{"project", kind.first},
                       {"tool", kind.second},
                       {"subject", subject},
                       {"peak", cost.peak},
                       {"seconds", cost.time.count()}});
    }
  }
  replace_file(file_, to_pretty_text({{"format", kFormat}, {"steps", steps}}));
}

}  // namespace wheelmill
