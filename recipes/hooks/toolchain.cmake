# Absolute RPATHs are dropped at the link, so `cmake --install` would find none to rewrite.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
