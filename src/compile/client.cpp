#include "compile/client.h"

#include "compile/death.h"
#include "compile/messages.h"
#include "util/error.h"

namespace wheelmill {

StepOutcome request_pipeline(const fs::path& socket, const Pipeline& pipeline, const Paths& inputs,
                             const Paths& outputs) {
  const auto channel = Channel::connect(socket);
  channel.send({{"pipeline", pipeline}});
  for (const auto& input : inputs) channel.send_file(input);
  auto outcome = channel.receive().at("outcome").get<StepOutcome>();
  if (outcome.status != 0) return outcome;
  for (const auto& output : outputs) channel.receive_file(output);
  return outcome;
}

ProcessResult run_throttled(const fs::path& socket, const LocalJob& job, const Command& command) {
  const auto channel = Channel::connect(socket);
  channel.send({{"slot", job}});
  ProcessResult result;
  auto reply = channel.receive();
  for (; reply.contains("start"); reply = channel.receive()) {
    result = run(command, {.streams = Streams::kWithInput});
    channel.send(Attempt{result.ok(), was_killed(result.status, result.err), result.peak_memory,
                         result.cpu_time});
  }
  const auto outcome = reply.at("outcome").get<StepOutcome>();
  if (outcome.is_fatal) throw Error(outcome.log);
  return result;
}

MemoRequest::MemoRequest(const fs::path& socket, const std::string& question, Paths files)
    : channel_(Channel::connect(socket)), files_(std::move(files)) {
  channel_.send({{"memo", question}});
  receive().at("found").get_to(was_found_);
  for (const auto& file : was_found_ ? files_ : Paths()) channel_.receive_file(file);
}

void MemoRequest::replace() const {
  channel_.send({{"replace", true}});
  for (const auto& file : files_) channel_.send_file(file);
  receive();
}

Message MemoRequest::receive() const {
  auto reply = channel_.receive();
  const auto outcome = reply.value("outcome", StepOutcome{});
  if (outcome.is_fatal) throw Error(outcome.log);
  return reply;
}

void tell(const fs::path& socket, Fact fact, const std::string& value) {
  const auto channel = Channel::connect(socket);
  channel.send({{"fact", fact}, {"value", value}});
  channel.receive();
}

}  // namespace wheelmill
