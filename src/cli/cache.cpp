#include <fmt/format.h>

#include "build/folders.h"
#include "cache/step_cache.h"
#include "cli/commands.h"
#include "util/error.h"
#include "util/json.h"

namespace wheelmill {

Action declare_cache(const Flags& flags) {
  struct Options {
    std::string verb;
    std::optional<fs::path> cache_dir;
    std::optional<Bytes> cache_max;
    bool json = false;
  };
  const auto options = std::make_shared<Options>();
  flags.required("VERB", options->verb, "stats or prune");
  flags.option("--cache-dir DIR", options->cache_dir, "Where compiled steps are kept");
  flags.option(
      "--cache-max SIZE", "What prune leaves, most recently used first",
      [&limit = options->cache_max](const std::string& text) { limit = parse_bytes(text); });
  flags.flag("--json", options->json, "Print JSON");

  return [options] {
    const auto folder = cache_dir(options->cache_dir);
    const StepCache cache(folder);
    CacheSize removed;
    if (choose_from(options->verb, {"stats", "prune"}) == 1) {
      if (!options->cache_max) {
        throw UsageError("prune needs to know how much to keep",
                         "add --cache-max 10G, or --cache-max 0B to empty it");
      }
      removed = cache.prune(*options->cache_max);
    }
    const auto size = cache.size();
    if (options->json) {
      fmt::print("{}", to_pretty_text({{"format", 1},
                                       {"path", folder.string()},
                                       {"entries", size.entries},
                                       {"size", size.bytes},
                                       {"removed", removed.entries}}));
    } else {
      fmt::print("{}: {} in {}{}\n", folder.string(), count_of(size.entries, "step"),
                 format_bytes(size.bytes),
                 removed.entries == 0
                     ? ""
                     : fmt::format(", after freeing {}", format_bytes(removed.bytes)));
    }
    return 0;
  };
}

}  // namespace wheelmill
