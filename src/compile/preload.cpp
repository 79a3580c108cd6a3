#include "compile/preload.h"

asm(".pushsection .rodata\n"
    ".globl advice_start, advice_end, tracer_start, tracer_end\n"
    "advice_start: .incbin \"" PRELOAD_DIR
    "/libadvise_huge_pages.so\"\n"
    "advice_end:\n"
    "tracer_start: .incbin \"" PRELOAD_DIR
    "/libtrace_opens.so\"\n"
    "tracer_end:\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const char advice_start[], advice_end[];
extern "C" [[gnu::visibility("hidden")]] const char tracer_start[], tracer_end[];

namespace wheelmill {

std::string_view advise_huge_pages_library() { return {advice_start, advice_end}; }
std::string_view trace_opens_library() { return {tracer_start, tracer_end}; }

}  // namespace wheelmill
