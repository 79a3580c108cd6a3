#pragma once

#include "compile/step.h"
#include "governor/governor.h"
#include "util/json.h"

// The JSON form of what launcher and driver say to each other.
namespace wheelmill {

inline void to_json(Json& json, const Step& step) {
  json = {{"tool", step.tool},     {"subject", step.subject},
          {"argv", step.argv},     {"environment", step.environment},
          {"inputs", step.inputs}, {"outputs", step.outputs}};
}

inline void from_json(const Json& json, Step& step) {
  json.at("tool").get_to(step.tool);
  json.at("subject").get_to(step.subject);
  json.at("argv").get_to(step.argv);
  json.at("environment").get_to(step.environment);
  json.at("inputs").get_to(step.inputs);
  json.at("outputs").get_to(step.outputs);
}

inline void to_json(Json& json, const StepOutcome& outcome) {
  json = {{"status", outcome.status}, {"log", outcome.log}, {"fatal", outcome.is_fatal}};
}

inline void from_json(const Json& json, StepOutcome& outcome) {
  json.at("status").get_to(outcome.status);
  json.at("log").get_to(outcome.log);
  json.at("fatal").get_to(outcome.is_fatal);
}

inline void to_json(Json& json, const LocalJob& job) {
  json = {{"tool", job.tool}, {"subject", job.subject}, {"why_uncacheable", job.why_uncacheable}};
}

inline void from_json(const Json& json, LocalJob& job) {
  json.at("tool").get_to(job.tool);
  json.at("subject").get_to(job.subject);
  json.at("why_uncacheable").get_to(job.why_uncacheable);
}

inline void to_json(Json& json, const Attempt& attempt) {
  json = {{"ok", attempt.ok},
          {"killed", attempt.killed},
          {"peak", attempt.peak},
          {"cpu", attempt.cpu_time.count()}};
}

inline void from_json(const Json& json, Attempt& attempt) {
  json.at("ok").get_to(attempt.ok);
  json.at("killed").get_to(attempt.killed);
  json.at("peak").get_to(attempt.peak);
  attempt.cpu_time = Seconds(json.at("cpu").get<double>());
}

}  // namespace wheelmill
