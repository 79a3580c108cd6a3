#include "build/workshop.h"

#include <fmt/format.h>

#include <algorithm>

#include "compile/session.h"
#include "toolchain/portable_link.h"
#include "wheel/zip_writer.h"

namespace wheelmill {
namespace {

fs::path made(const fs::path& folder) {
  make_directories(folder);
  return folder;
}

}  // namespace

Workshop::Workshop(const Mill& mill, const StepOrigin& origin, const Toolchain& toolchain,
                   const fs::path& source)
    : mill_(mill),
      root_(mill.scratch, "cell"),
      build_dir_(made(root_.path() / "build")),
      server_(made(root_.path() / "tmp") / "driver.socket", mill.scratch, origin, mill.steps) {
  const auto& compiler = toolchain.compiler;
  const auto shims = root_.path() / "bin";
  const auto temp = root_.path() / "tmp";

  Session session{.socket = temp / "driver.socket",
                  .scratch = temp,
                  .nvcc = compiler.nvcc(),
                  .cxx = compiler.cxx,
                  .folders = {{"source", source},
                              {"build", build_dir_},
                              {"torch", toolchain.torch.dir},
                              {"toolchain", compiler.cuda_root}},
                  .shared_link_flags = portable_link_flags(compiler, shims)};
  if (toolchain.python_include) session.folders["python"] = *toolchain.python_include;
  write_shims(session, shims);

  access_ = {.readable = {source, shims, toolchain.torch.dir, compiler.ninja,
                          compiler.ninja.parent_path().parent_path() / "lib"},
             .writable = {build_dir_, temp}};
  append(access_.readable, compiler.folders);
  append(access_.readable, launcher_files());
  if (toolchain.python_include) access_.readable.push_back(*toolchain.python_include);

  environment_ = {{"PATH", fmt::format("{}:/usr/bin:/bin", shims.string())},
                  {"HOME", temp},
                  {"TMPDIR", temp},
                  {"LC_ALL", "C"},
                  {"TZ", "UTC"},
                  {"SOURCE_DATE_EPOCH", std::to_string(kZipEpoch)},  // Fixes __DATE__ and __TIME__.
                  {"MAX_JOBS", std::to_string(width())}};
}

int Workshop::run(const Strings& argv, const ChunkSink& output) const {
  const auto command = mill_.sandbox.wrap({argv, environment_, build_dir_}, access_);
  const auto result = wheelmill::run(command, {.nice = mill_.nice, .on_output = output});
  if (const auto failure = server_.failure()) throw Error(*failure);
  return result.status;
}

Strings ignored_variables(const Environment& environment) {
  const Strings patterns{"TORCH_CUDA_ARCH_LIST",
                         "FLASH_ATTN_*",
                         "FLASH_ATTENTION_*",
                         "CFLAGS",
                         "CXXFLAGS",
                         "CPPFLAGS",
                         "LDFLAGS",
                         "NVCC_*",
                         "CUDAARCHS",
                         "CPATH"};
  Strings names;
  for (const auto& [name, value] : environment) {
    const auto matches = [&variable = name](const std::string& pattern) {
      return matches_glob(pattern, variable);
    };
    if (!value.empty() && std::ranges::any_of(patterns, matches)) names.push_back(name);
  }
  return names;
}

}  // namespace wheelmill
