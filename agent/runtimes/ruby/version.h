/* Recognises Ruby in its library, and finds what that build does not export. */
#pragma once

#include "agent/process/runtime_file.h"
#include "agent/runtimes/ruby/layout.h"

struct ruby_file {
	struct runtime_file file;
	struct ruby_target target; /* with the file's own addresses */
};

/* It ends with a version of 0. */
extern const struct ruby_layout ruby_layouts[];

/* The `file` of a struct ruby_file, or NULL if this is no Ruby. */
struct runtime_file *ruby_recognise(const TallyElf *elf);
