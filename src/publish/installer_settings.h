#pragma once

#include <optional>
#include <string>

#include "plan/compat.h"
#include "publish/index.h"

namespace wheelmill {

// What an installer must be told to get one variant's wheels, and the torch that they are for.
struct InstallerSettings {
  std::string index_url;
  Strings projects;
  // Exact, since a later release on the default index would otherwise win.
  Strings requirements;
  // "cu126": the folder of PyTorch's own index. Unset where the default index has the right torch.
  std::optional<std::string> torch_backend;
  std::string torch_index_url;

  Strings pip_command() const;
  Strings uv_command() const;
  std::string pyproject() const;
};

// `simple_url` is where the folder simple/ is served, and `torch_url` the root of PyTorch's index.
InstallerSettings installer_settings(const std::string& variant, const IndexedWheels& wheels,
                                     const std::string& simple_url, const std::string& torch_url,
                                     const Compat& compat);

}  // namespace wheelmill
