#pragma once

#include <exception>

#include "util/units.h"

// The process-wide request to wind down: the first reason wins, and everything that waits sees it.
namespace wheelmill {

enum class StopReason { kNone, kInterrupt, kTerminate, kDeadline, kFailure };

struct Stopped : std::exception {
  const char* what() const noexcept override { return "stopped"; }
};

// Turns SIGINT, SIGTERM and SIGHUP into stop requests, and ignores SIGPIPE.
void stop_on_signals();
void stop_after(Seconds deadline);
void request_stop(StopReason reason);

StopReason stop_reason();
inline bool stop_requested() { return stop_reason() != StopReason::kNone; }
void throw_if_stopped();

}  // namespace wheelmill
