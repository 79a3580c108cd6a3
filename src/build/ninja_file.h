#pragma once

#include <string>

#include "util/text.h"

namespace wheelmill {

// Writes a build.ninja in which paths and arguments stay what they are, whatever they hold.
class NinjaFile {
 public:
  void add(const std::string& description, const std::string& output, const Strings& inputs,
           const Strings& command);
  const std::string& text() const { return text_; }

 private:
  std::string text_ = "rule run\n  command = $run\n  description = $what\n";
};

}  // namespace wheelmill
