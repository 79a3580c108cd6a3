#pragma once

// Every environment variable of wheelmill's own.
namespace wheelmill::variable {

inline constexpr const char* kHome = "WHEELMILL_HOME";
inline constexpr const char* kCacheDir = "WHEELMILL_CACHE_DIR";
inline constexpr const char* kStoreDir = "WHEELMILL_STORE_DIR";
inline constexpr const char* kWorkDir = "WHEELMILL_WORK_DIR";
inline constexpr const char* kDataDir = "WHEELMILL_DATA_DIR";
inline constexpr const char* kToolsDir = "WHEELMILL_TOOLS_DIR";
inline constexpr const char* kTorchIndex = "WHEELMILL_TORCH_INDEX";

}  // namespace wheelmill::variable
