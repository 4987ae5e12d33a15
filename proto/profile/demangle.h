/* C++ and Rust symbols, demangled in bounded time and space whatever they hold. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/*
 * Without parameter lists, as perf shows them: overloads and a function's cold part are one. False,
 * with nothing appended, if the symbol is not mangled or would cost too much.
 */
bool demangle_append(GString *out, const char *symbol, size_t length);
