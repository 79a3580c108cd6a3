#pragma once

#include <string>
#include <vector>

namespace wheelmill {

enum class Severity { kNote, kWarning, kError };

struct Finding {
  std::string code;
  Severity severity = Severity::kError;
  std::string message;
  std::string fix;
};

using Findings = std::vector<Finding>;

}  // namespace wheelmill
