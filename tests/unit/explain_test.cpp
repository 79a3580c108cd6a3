#include "inspect/explain.h"

#include "findings.h"
#include "support.h"

namespace wheelmill {
namespace {

// These say that something failed, or are harmless; none is a cause.
constexpr auto kNoise = R"(fatal: not a git repository (or any of the parent directories): .git
No CUDA runtime is found, using CUDA_HOME='/usr/local/cuda'
There are no g++ version bounds defined for CUDA version 12.4
Precompiled wheel not found. Building from source...
collect2: error: ld returned 1 exit status
ninja: build stopped: subcommand failed.
RuntimeError: Error compiling objects for extension
error: subprocess-exited-with-error
error: metadata-generation-failed
ERROR: Failed building wheel for flash-attn
)";

std::vector<std::pair<std::string, std::string>> known_lines() {
  std::vector<std::pair<std::string, std::string>> lines;
  for (const auto& row : split(read_file(kSourceDir / "tests/unit/log_lines.tsv"), "\n")) {
    const auto fields = split(row, "\t");
    if (!row.starts_with('#')) lines.emplace_back(fields[0], replace_all(fields[1], "\\n", "\n"));
  }
  return lines;
}

std::string codes(std::string_view log) {
  Strings found;
  for (const auto& finding : explain_log(log)) found.push_back(finding.code);
  return join(found, " ");
}

std::string with_prefix(const std::string& prefix, const std::string& text) {
  return prefix + replace_all(text, "\n", "\n" + prefix);
}

std::string wrapped(std::string text) {
  for (auto at = text.find(' ', 30); at != std::string::npos; at = text.find(' ', at + 30)) {
    text[at] = '\n';
  }
  return text;
}

}  // namespace

TEST_CASE("each known line gives its code alone, however it is prefixed and wrapped") {
  const auto lines = known_lines();
  REQUIRE(lines.size() > 70);
  for (const auto& [code, line] : lines) {
    CAPTURE(line);
    const auto findings = explain_log(kNoise + line + "\n" + kNoise);
    REQUIRE(findings.size() == 1);
    CHECK(findings[0].code == code);
    CHECK_FALSE(contains(to_text(findings[0]), "{"));
    for (const auto* prefix : {"      ", "#12 345.6 ", "2026-01-31T12:00:01.1234567Z ",
                               "[rank3]: ", "\x1b[36m(Worker pid=77)\x1b[0m ", " 3: ", "  │ "}) {
      CAPTURE(prefix);
      CHECK(codes(with_prefix(prefix, wrapped(line))) == code);
    }
  }
}

TEST_CASE("explain does not guess") {
  for (const auto* log :
       {kNoise, "", "Killed 3 birds", "IndexError: list index out of range",
        "Function not implemented (os error 38)", "Bad file descriptor (os error 9)",
        "undefined symbol: _ZN3foo3barESs", "No module named 'torchvision'",
        "[12/72] nvcc -c flash_bwd_hdim128_bf16_sm80.cu"}) {
    CHECK(codes(log).empty());
  }
}

TEST_CASE("the earliest strong evidence comes first, however far from the end") {
  std::string log = "we could not find ninja.. Falling back\nKilled\n";
  log += "fatal error: cusparse.h: No such file or directory\n";
  for (int i = 0; i < 5000; ++i) log += "warning: variable was declared but never referenced\n";
  const auto findings = explain_log(log + "error: No space left on device\n" + kNoise);
  CHECK(summary(findings) ==
        "error toolkit-incomplete, error disk-full, error oom, warning no-ninja");
  CHECK_THAT(findings[0].message, ContainsSubstring("line 3: fatal error: cusparse.h"));
}

TEST_CASE("an explanation quotes the values of the log") {
  const auto text = [](std::string_view log) { return to_text(explain_log(log).at(0)); };
  CHECK_THAT(text("The detected CUDA version (11.8) mismatches the version that was used to "
                  "compile\nPyTorch (12.4)."),
             ContainsSubstring("from CUDA 11.8") && ContainsSubstring("a CUDA 12.4 toolkit"));
  CHECK_THAT(text("x.so: undefined symbol: _ZN2at4_ops5zeros4callEi (./x.so)"),
             ContainsSubstring("has no at::_ops::zeros::call(int)"));
  CHECK_THAT(text("ld: cannot find -lcuda"), ContainsSubstring("stubs"));
  CHECK_THAT(text("ld: cannot find -lcudart"), !ContainsSubstring("stubs"));
  CHECK_THAT(text("\x1b]0;title\a No space left on device"), !ContainsSubstring("\x1b"));
}

TEST_CASE("a symbol is judged by what it means, not by its letters") {
  CHECK(codes("undefined symbol: _ZN2at5useSsEi") == "torch-symbol-missing");
  CHECK(codes("undefined symbol: _ZN5torch3jit11parseSchemaERKSs") == "cxx11-abi-mismatch");
  CHECK(codes("undefined symbol: _ZNK3c106Device3strB5cxx11Ev") == "cxx11-abi-mismatch");
}

}  // namespace wheelmill
