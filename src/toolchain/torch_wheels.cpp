#include "toolchain/torch_wheels.h"

#include <spdlog/spdlog.h>

#include "plan/document.h"
#include "plan/variables.h"
#include "plan/wheel_name.h"
#include "toolchain/download_error.h"
#include "toolchain/uv.h"

namespace wheelmill {
namespace {

// Runs `uv pip VERB` on one requirement for torch, against the index that has this build.
ProcessResult run_uv(Strings arguments, const std::string& requirement, const TorchRequest& request,
                     const fs::path& interpreter, const Store& store) {
  const TempDir scratch(store.folder("tmp"));
  write_file(scratch.path() / "requirements.txt", requirement + "\n");
  append(arguments,
         {scratch.path() / "requirements.txt", "--no-deps", "--quiet", "--python", interpreter,
          "--python-platform", "x86_64-manylinux_2_28", "--cache-dir", store.folder("uv")});
  if (!request.on_pypi) {
    const auto mirror = lookup(inherited_environment(), variable::kTorchIndex);
    append(arguments, mirror ? Strings{"--default-index", *mirror + "/" + cuda_label(request.cuda)}
                             : Strings{"--torch-backend", cuda_label(request.cuda)});
  }
  return run(uv_pip(arguments));
}

PinnedTorch read_pylock(const std::string& pylock) {
  PinnedTorch pinned;
  const auto package = Value::parse(pylock, "uv's answer").at("packages").items().at(0);
  pinned.version = package.at("version").text();
  for (const auto& wheel : package.items_at("wheels")) {
    const auto url = wheel.text_or("url", wheel.text_or("path", ""));
    const auto file = replace_all(url.substr(url.rfind('/') + 1), "%2B", "+");
    const auto name = WheelName::parse(file);
    if (name) pinned.wheels[name->abi] = {file, wheel.at("hashes").at("sha256").text()};
  }
  return pinned;
}

}  // namespace

PinnedTorch pin_torch(const TorchRequest& request, const fs::path& interpreter,
                      const Store& store) {
  spdlog::info("locking torch {}", request.name());
  const auto requirement =
      fmt::format("torch=={}{}", request.version.str(), request.version.has_patch() ? "" : ".*");
  const auto result = run_uv({"compile", "--refresh", "--format", "pylock.toml"}, requirement,
                             request, interpreter, store);
  if (!result.ok()) {
    throw Error(
        fmt::format("torch {} for CUDA {} cannot be locked:\n{}", request.version.str(),
                    request.cuda.str(), trim(result.err)),
        request.on_pypi
            ? "check the version, the network, and your pip and uv settings"
            : R"(check the version, and that PyTorch's index can be reached; torch-source = "pypi" does without it)");
  }
  return read_pylock(result.out);
}

fs::path install_torch(const TorchRequest& request, const PinnedTorch& pinned, const Python& python,
                       const std::function<fs::path()>& interpreter, const Store& store) {
  const auto name = fmt::format("torch-{}-{}", request.name(), python.abi_tag());
  const auto& wheel = pinned.wheels.at(python.abi_tag());
  const auto install = [&](const fs::path& target) {
    const auto requirement =
        fmt::format("torch=={} --hash=sha256:{}", pinned.version, wheel.sha256);
    const auto result = run_uv({"install", "--require-hashes", "--only-binary", ":all:", "--target",
                                target, "--requirements"},
                               requirement, request, interpreter(), store);
    if (!result.ok()) throw download_error(wheel.file, result);
  };
  return store.ensure(name, wheel.sha256, install) / "torch";
}

}  // namespace wheelmill
