#include "util/json.h"

#include <fmt/format.h>

#include "util/error.h"
#include "util/files.h"
#include "util/text.h"

namespace wheelmill {

std::string to_pretty_text(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string to_compact_text(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string_view json_problem(const Json::exception& error) {
  const std::string_view what = error.what();
  return trim(what.substr(what.find(']') + 1));
}

void read_versioned_json(const fs::path& file, int newest_format, const std::string& fix,
                         const std::function<void(const Json&)>& read) {
  const auto text = decode_text(read_file(file));
  int format = 0;
  const auto damaged = [&](std::string_view why) {
    return UsageError(fmt::format("{} is damaged: {}", file.string(), why), fix);
  };
  try {
    const auto json = Json::parse(text);
    format = json.at("format").get<int>();
    if (format <= newest_format) read(json);
  } catch (const Json::exception& error) {
    throw damaged(json_problem(error));
  } catch (const UsageError& error) {
    throw damaged(error.what());
  }
  if (format > newest_format) {
    throw UsageError(fmt::format("{} has format {}, and this program reads up to format {}",
                                 file.string(), format, newest_format),
                     "upgrade to the release that wrote it");
  }
}

}  // namespace wheelmill
