#include "toolchain/managed.h"

#include <fmt/format.h>

#include "util/error.h"

namespace wheelmill {
namespace {

constexpr const char* kTarget = "x86_64-conda-linux-gnu";

fs::path gcc_lib_dir(const fs::path& prefix) {
  for (const auto& folder : list_folder(prefix / "lib/gcc" / kTarget)) {
    if (is_file(folder / "libstdc++.a")) return folder;
  }
  throw Error(fmt::format("the toolchain in {} has no gcc", prefix.string()),
              "delete that folder, and it will be fetched again");
}

}  // namespace

const PinnedEnvironment& ManagedToolchains::pinned(const EnvironmentRequest& request) const {
  return lock_.environments.at(request.name);
}

fs::path ManagedToolchains::install(const EnvironmentRequest& request) const {
  return install_environment(request.name, pinned(request), store_);
}

Ingredients ManagedToolchains::compiler_ingredients(const EnvironmentRequest& request) const {
  auto all = ingredients_of(pinned(request));
  append(all, ingredients_of(pinned(libstdcxx_request())));
  return all;
}

Ingredients ManagedToolchains::torch_ingredients(const PlannedWheel& wheel) const {
  if (wheel.recipe->builder == Builder::kPep517) {
    return wheel_ingredients(lock_.python_packages.at(whole_torch_request(wheel, compat_).name));
  }
  const auto& torch = lock_.torch_builds.at(torch_request(wheel.variant(), compat_).name());
  return {{"pypi", "torch", torch.version, torch.wheels.at(wheel.python.abi_tag()).sha256}};
}

fs::path ManagedToolchains::interpreter(const Python& python) const {
  return install(python_request(python)) / "bin/python";
}

fs::path ManagedToolchains::torch_dir(const PlannedWheel& wheel) const {
  if (wheel.recipe->builder == Builder::kPep517) {
    const auto whole = whole_torch_request(wheel, compat_);
    return install_packages(whole, lock_.python_packages.at(whole.name), interpreter(wheel.python),
                            store_) /
           "torch";
  }
  const auto request = torch_request(wheel.variant(), compat_);
  return install_torch(
      request, lock_.torch_builds.at(request.name()), wheel.python,
      [&] { return interpreter(wheel.python); }, store_);
}

Ingredients ManagedToolchains::ingredients(const PlannedWheel& wheel) const {
  auto all = torch_ingredients(wheel);
  if (wheel.recipe->python_abi() != PythonAbi::kNone) {
    for (const auto& package : ingredients_of(pinned(python_request(wheel.python)))) {
      if (package.name == "python") all.push_back(package);  // Only its headers are used.
    }
  }
  append(all, compiler_ingredients(compiler_request(wheel, compat_)));
  return all;
}

Compiler ManagedToolchains::compiler(const Version& cuda, const Strings& extra_packages) const {
  const auto request = compiler_request(cuda, extra_packages, compat_);
  const auto prefix = install(request);
  const auto old_libstdcxx = install(libstdcxx_request());
  return {.cuda_root = prefix,
          .cxx = prefix / "bin" / fmt::format("{}-g++", kTarget),
          .ninja = prefix / "bin/ninja",
          .folders = {prefix, old_libstdcxx},
          .gcc_lib_dir = gcc_lib_dir(prefix),
          .old_libstdcxx = old_libstdcxx / "lib/libstdc++.so.6",
          .digest = digest_of(pinned(request)),
          .ingredients = compiler_ingredients(request)};
}

Toolchain ManagedToolchains::toolchain(const PlannedWheel& wheel) const {
  const auto& variant = wheel.variant();
  const auto torch = read_torch(torch_dir(wheel));
  if (torch.cuda != variant.cuda || torch.abi != variant.abi) {
    throw Error(
        fmt::format("torch {} was expected to be for CUDA {} and the {} ABI, but is for {} and {}",
                    variant.torch.str(), variant.cuda.str(), to_string(variant.abi),
                    torch.cuda ? "CUDA " + torch.cuda->str() : "the CPU", to_string(torch.abi)),
        "check your mirror, or describe that release in a file that the matrix names as compat",
        torch.cuda ? "torch-differs" : "torch-cpu-only");
  }

  Toolchain toolchain{.compiler = compiler(variant.cuda, wheel.settings().cuda_packages),
                      .torch = torch,
                      .ingredients = ingredients(wheel)};
  if (wheel.recipe->python_abi() != PythonAbi::kNone) {
    const auto prefix = install(python_request(wheel.python));
    toolchain.python_include = prefix / "include" / ("python" + wheel.python.str());
    if (wheel.recipe->builder == Builder::kPep517) {
      toolchain.backend = {.executable = prefix / "bin/python",
                           .module_path = {torch.dir.parent_path()},
                           .folders = {prefix}};
    }
  }
  return toolchain;
}

}  // namespace wheelmill
