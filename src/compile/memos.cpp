#include "compile/memos.h"

#include <spdlog/spdlog.h>

#include "compile/channel.h"
#include "compile/messages.h"
#include "plan/data.h"
#include "util/error.h"
#include "util/hash.h"

namespace wheelmill {

void serve_memo(const Channel& channel, const std::string& question, const MemoScope& scope,
                const StepCache& cache, Claims& claims, const fs::path& folder) {
  const Strings files{"record", "text"};
  const auto key = Sha256().field(program_version()).fields({"memo", scope.shelf, question}).hex();
  std::optional<Claims::Claim> claim(std::in_place, claims, key);
  const bool is_found = cache.restore_memo(key, files, folder) == scope.author;
  // Only the first try is worth waiting for: where its memo does not serve, the next would not.
  if (is_found || claim->has_waited()) claim.reset();

  channel.send({{"found", is_found}});
  for (const auto& file : is_found ? files : Strings()) channel.send_file(folder / file);
  try {
    channel.receive();
  } catch (const Disconnected&) {  // It has no other memo to offer.
    return;
  }
  for (const auto& file : files) channel.receive_file(folder / file);
  try {
    cache.store_memo(key, files, folder, scope.author);
  } catch (const Error& error) {  // A cache that holds every step need not be writable.
    spdlog::debug("a memo was not kept: {}", error.what());
  }
  channel.send({{"outcome", StepOutcome{}}});
}

}  // namespace wheelmill
