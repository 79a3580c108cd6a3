#include "toolchain/needs.h"

#include <fmt/format.h>

#include <algorithm>

#include "util/error.h"
#include "util/hash.h"

namespace wheelmill {

EnvironmentRequest compiler_request(const PlannedWheel& wheel, const Compat& compat) {
  const auto cuda = wheel.variant().cuda.str();
  const auto* release = compat.find_cuda(wheel.variant().cuda);
  if (release == nullptr || !release->managed_gcc) {
    throw Error(fmt::format("no CUDA {} toolkit is installed, and there is no managed one", cuda),
                "install it, and name it with --cuda-home if it is not found", "wrong-nvcc");
  }
  EnvironmentRequest request{
      .name = "cuda-" + cuda,
      .specs = {"cuda-version=" + cuda, "cuda-nvcc-impl", "cuda-cudart-dev", "cuda-driver-dev",
                "cuda-cccl", fmt::format("gxx_impl_linux-64={}", *release->managed_gcc),
                "sysroot_linux-64=2.28", "ninja"}};
  auto extras = wheel.recipe->cuda_packages;
  std::ranges::sort(extras);
  append(request.specs, extras);
  if (!extras.empty()) request.name += "-with-" + sha256_of_text(join(extras, " ")).substr(0, 8);
  return request;
}

EnvironmentRequest libstdcxx_request() {
  return {.name = "libstdcxx-8", .specs = {"libstdcxx-ng=8"}, .with_dependencies = false};
}

EnvironmentRequest python_request(const Python& python) {
  return {.name = "python-" + python.str(),
          .specs = {fmt::format("python=3.{}", python.minor),
                    fmt::format("python_abi=3.{}=*_{}", python.minor, python.abi_tag())}};
}

TorchRequest torch_request(const Variant& variant, const Compat& compat) {
  return {variant.torch, variant.cuda, compat.find_torch(variant.torch)->pypi_cuda == variant.cuda};
}

}  // namespace wheelmill
