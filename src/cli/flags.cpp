#include "cli/flags.h"

#include <spdlog/spdlog.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "plan/data.h"
#include "util/error.h"

namespace wheelmill {
namespace {

CLI::Option* add_option(CLI::App& app, const std::string& usage, const std::string& help,
                        const Flags::Setter& set) {
  const auto words = split(usage, " ");
  const auto set_all = [name = words.at(0), set](const CLI::results_t& values) {
    for (const auto& value : values) {
      try {
        set(value);
      } catch (const UsageError& error) {
        throw UsageError(fmt::format("{}: {}", name, error.what()), error.fix());
      }
    }
    return true;
  };
  return app.add_option(words[0], set_all, help)
      ->type_name(words.at(1))
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

std::string advice_for(const CLI::App& app, const std::vector<Subcommand>& commands,
                       const Strings& arguments) {
  const auto chosen = app.get_subcommands();
  Strings known;
  if (chosen.empty()) {
    for (const auto& command : commands) known.emplace_back(command.name);
  } else {
    for (const auto* option : std::as_const(*chosen[0]).get_options()) {
      known.push_back(option->get_name());
    }
  }
  for (const auto& argument : arguments) {
    if (!chosen.empty() && !argument.starts_with("--")) continue;
    const auto word = argument.substr(0, argument.find('='));
    if (const auto nearest = nearest_spelling(word, known); nearest && *nearest != word) {
      return fmt::format("write {} for {}", *nearest, word);
    }
  }
  return fmt::format("see `wheelmill {}--help`", chosen.empty() ? "" : chosen[0]->get_name() + " ");
}

}  // namespace

Flags Flags::group(const std::string& heading) const {
  auto flags = *this;
  if (!heading_.empty()) flags.heading_ = heading;
  return flags;
}

void Flags::required(const std::string& name, std::string& value, const std::string& help) const {
  app_.add_option(name, value, help)->type_name("")->required();
}

void Flags::required(const std::string& name, Strings& values, const std::string& help) const {
  app_.add_option(name, values, help)->type_name("")->required();
}

void Flags::optional(const std::string& name, std::optional<std::string>& value,
                     const std::string& help) const {
  app_.add_option_function<std::string>(
          name, [&value](const std::string& text) { value = text; }, help)
      ->type_name("");
}

void Flags::flag(const std::string& name, bool& value, const std::string& help) const {
  app_.add_flag(name, value, help)->group(heading_);
}

void Flags::option(const std::string& usage, const std::string& help, const Setter& set) const {
  add_option(app_, usage, help, set)->group(heading_);
}

void Flags::option_with_default(const std::string& usage, const std::string& help,
                                const Setter& set) const {
  add_option(app_, usage, help, set)->group(heading_)->type_size(0, 1);
}

int dispatch(const std::vector<Subcommand>& commands, int argc, char** argv) {
  CLI::App app("Builds PyTorch CUDA extension wheels for a whole matrix.", "wheelmill");
  app.set_version_flag("--version", fmt::format("wheelmill {}", program_version()));
  app.require_subcommand(1);
  app.option_defaults()->group("Options");

  bool verbose = false;
  std::map<const CLI::App*, Action> actions;
  for (const auto& command : commands) {
    auto* parser = app.add_subcommand(command.name, command.summary);
    parser->get_help_ptr()->group("Options");
    parser->footer(fmt::format("Example: wheelmill {} {}", command.name, command.example));
    actions[parser] = command.declare(Flags(*parser));
    parser->add_flag("-v,--verbose", verbose, "Say more about what is going on");
  }

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {  // --help or --version
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what(), advice_for(app, commands, Strings(argv + 1, argv + argc)));
  }
  if (verbose) spdlog::set_level(spdlog::level::debug);
  return actions.at(app.get_subcommands().front())();
}

std::size_t choose_from(const std::string& text, const Strings& choices) {
  const auto choice = std::ranges::find(choices, to_lower(trim(text)));
  if (choice == choices.end()) {
    throw UsageError(fmt::format("\"{}\" is not a choice", text),
                     "use one of: " + join(choices, ", "));
  }
  return static_cast<std::size_t>(choice - choices.begin());
}

int whole_number(const std::string& text, int lowest, int highest) {
  const auto number = parse_integer(trim(text));
  if (!number || *number < lowest || *number > highest) {
    throw UsageError(fmt::format("\"{}\" is out of range", text),
                     fmt::format("give a whole number from {} to {}", lowest, highest));
  }
  return static_cast<int>(*number);
}

void require_file(const std::string& path, const std::string& fix) {
  if (is_folder(path)) throw UsageError(path + " is a folder", fix);
  if (std::error_code error; !fs::exists(path, error)) {
    throw UsageError(path + " does not exist", fix);
  }
}

}  // namespace wheelmill
