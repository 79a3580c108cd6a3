#include "compile/split_compile.h"

#include <fmt/format.h>

#include <algorithm>
#include <future>

#include "compile/client.h"
#include "compile/preprocessed.h"
#include "util/error.h"
#include "util/hash.h"

namespace wheelmill {
namespace {

void require_known(const Arguments& arguments) {
  if (has_role(arguments, Role::kUnknown)) {
    throw NotUnderstood(fmt::format("the flag {} is not known to be safe to cache",
                                    value_of(arguments, Role::kUnknown)));
  }
  if (words_with(arguments, {Role::kInput}).size() != 1) {
    throw NotUnderstood("it does not have exactly one source file");
  }
  if (!has_role(arguments, Role::kOutput)) throw NotUnderstood("it does not name its output");
  if (has_role(arguments, Role::kWriteDepfile) && !has_role(arguments, Role::kDepfile)) {
    throw NotUnderstood("it does not name its dependency file");
  }
}

void require_cxx(const Arguments& arguments) {
  const auto language = value_of(arguments, Role::kLanguage);
  const auto extension = fs::path(value_of(arguments, Role::kInput)).extension();
  const std::set<fs::path> kExtensions{".cpp", ".cc", ".cxx",
                                       ".c++", ".C",  ".c"};  // g++ takes .c for C++.
  if (language.empty() ? !kExtensions.contains(extension) : language != "c++") {
    throw NotUnderstood("its source is not C++");
  }
}

}  // namespace

SplitCompile::SplitCompile(const Session& session, Arguments arguments)
    : session_(session),
      arguments_(std::move(arguments)),
      source_((cwd_ / value_of(arguments_, Role::kInput)).lexically_normal()),
      scratch_(session.scratch, "compile"),
      paths_(PathMap(session.folders).with("scratch", scratch_.path())),
      subject_(paths_.short_name(source_.native())) {
  require_known(arguments_);
}

void SplitCompile::with_gcc() {
  compile_for_host(arguments_);
  write_depfile();
}

void SplitCompile::with_nvcc() {
  Strings dry_run{session_.nvcc, "-ccbin",     session_.cxx,   "--dryrun",
                  "--keep",      "--keep-dir", scratch_.path()};
  append(dry_run,
         words_without(arguments_, {Role::kHostCompiler, Role::kThreads, Role::kWriteDepfile,
                                    Role::kDepfile, Role::kDepfileTarget}));
  // The listing repeats PATH, and this cell's own would get into the keys.
  const auto listed = run({dry_run, {{"PATH", "/usr/bin:/bin"}, {"TMPDIR", scratch_.path()}}});
  if (!listed.ok()) throw CompileFailed("nvcc --dryrun");

  const auto listing = parse_nvcc_listing(
      listed.err, {scratch_.path(), session_.cxx, paths_.canonical(source_.native()), subject_});
  const auto host_arguments = classify_gcc_arguments(listing.host_compile);
  require_known(host_arguments);
  run_device_steps(listing);
  compile_for_host(host_arguments);
  write_depfile();
}

void SplitCompile::preprocess(Strings arguments, const fs::path& output) {
  arguments.insert(arguments.begin(), {session_.cxx, "-fno-working-directory"});
  append(arguments, paths_.macro_prefix_flags());
  const auto result = run_throttled(session_.socket, {"preprocess", subject_}, {arguments});
  if (!result.ok()) throw CompileFailed("preprocessing");

  const auto preprocessed = canonicalize(read_file(output), paths_, cwd_);
  if (preprocessed.reads_other_files) throw NotUnderstood("it has the assembler read another file");
  write_file(output, preprocessed.text);
  std::ranges::copy_if(
      preprocessed.files, std::inserter(dependencies_, dependencies_.end()),
      [&](const auto& file) { return !is_inside(file, scratch_.path()) && is_file(file); });
  const std::lock_guard lock(log_mutex_);
  log_ += result.err;
}

void SplitCompile::compile_for_host(const Arguments& arguments) {
  require_cxx(arguments);
  const auto text = scratch_.path() / "host.ii";
  auto preprocessor =
      words_with(arguments, {Role::kPreprocessor, Role::kCompiler, Role::kLanguage, Role::kInput});
  append(preprocessor, {"-E", "-o", text});
  preprocess(preprocessor, text);

  Step step{.tool = "c++",
            .subject = subject_,
            .argv = {session_.cxx},
            .inputs = {"host.ii"},
            .outputs = {"host.o"}};
  append(step.argv, words_with(arguments, {Role::kCompiler}));
  append(step.argv, {"-c", "host.ii", "-o", "host.o"});
  run_step(step, {text}, {value_of(arguments, Role::kOutput)});
}

// Each step starts as soon as its inputs exist, so the archs compile side by side.
void SplitCompile::run_device_steps(const NvccListing& listing) {
  const auto in_scratch = [&](const Strings& names) {
    Paths paths;
    for (const auto& name : names) paths.push_back(scratch_.path() / name);
    return paths;
  };
  if (!listing.module_id_file.empty()) {
    write_file(scratch_.path() / listing.module_id_file, module_id());
  }
  for (const auto& arguments : listing.preprocess) preprocess(arguments, arguments.back());

  std::map<std::string, std::shared_future<void>> producers;
  std::vector<std::shared_future<void>> all;
  for (const auto& device : listing.steps) {
    std::vector<std::shared_future<void>> needed;
    for (const auto& input : device.scratch_inputs) {
      if (const auto producer = producers.find(input); producer != producers.end()) {
        needed.push_back(producer->second);
      }
    }
    all.push_back(std::async(std::launch::async, [&, needed] {
      for (const auto& producer : needed) producer.get();
      run_step(device.step, in_scratch(device.scratch_inputs), in_scratch(device.scratch_outputs));
    }));
    for (const auto& output : device.scratch_outputs) producers[output] = all.back();
  }
  for (const auto& step : all) step.wait();
  for (const auto& step : all) step.get();
}

void SplitCompile::run_step(const Step& step, const Paths& inputs, const Paths& outputs) {
  const auto outcome = request_step(session_.socket, step, inputs, outputs);
  if (outcome.is_fatal) throw Error(paths_.restore(outcome.log));
  if (outcome.status != 0) throw CompileFailed(step.tool);
  const std::lock_guard lock(log_mutex_);
  log_ += outcome.log;
}

// It must differ between objects that are linked together, even those of one source file.
std::string SplitCompile::module_id() const {
  const auto output = (cwd_ / value_of(arguments_, Role::kOutput)).lexically_normal();
  const auto hash = Sha256()
                        .field(paths_.canonical(source_.native()))
                        .field(paths_.canonical(output.native()))
                        .hex();
  return fmt::format("_{}_6_src_cu_{}", hash.substr(0, 8), hash.substr(8, 8));
}

void SplitCompile::write_depfile() const {
  if (!has_role(arguments_, Role::kWriteDepfile)) return;
  const auto target =
      value_of(arguments_,
               has_role(arguments_, Role::kDepfileTarget) ? Role::kDepfileTarget : Role::kOutput);
  write_file(value_of(arguments_, Role::kDepfile), make_depfile(target, dependencies_));
}

}  // namespace wheelmill
